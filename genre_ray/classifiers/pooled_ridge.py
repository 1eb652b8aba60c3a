"""`kernel-ridge`: a kernel machine on one vector an excerpt, for any features and any size."""

import zlib
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.kernel_ridge import KernelRidge
from genre_ray.classifiers.methods import Balance, Method
from genre_ray.classifiers.task import Scores, Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.segments import VARIANTS, Textures, Variant
from genre_ray.features.layout import Layout
from genre_ray.features.texture import emphasis
from genre_ray.training.examples import Examples
from genre_ray.training.remembering import Remembered

_TEXTURE_SHARE = 0.4  # of the squared distance, beside a pretrained encoder


class PooledRidge(Method):
    reads_bands: ClassVar = True
    cost: ClassVar = 1e-4

    landmarks: int = Field(default=2048, ge=1, le=16384, description="of the kernel machine")
    balance: Balance = 0.5

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        return _PooledRidge(task, layout, self)


@dataclass(frozen=True)
class Summaries:
    """One row an excerpt: its vector, then those of its `variants`.

    A vector is the mean of a pretrained encoder's columns, then the texture of any others.
    """

    layout: Layout
    variants: tuple[Variant, ...] = ()

    def __call__(self, track: np.ndarray) -> np.ndarray:
        learned, others = self.layout.parts(track)
        vectors = np.stack([self._means(excerpt) for excerpt in learned])
        if plain := self.layout.plain:
            textures = Textures(plain, self.variants)(others)
            vectors = np.dstack([vectors, textures.reshape(*vectors.shape[:2], -1)])
        return vectors.reshape(len(track), -1)

    def count(self, frames: np.ndarray) -> np.ndarray:
        return np.ones_like(frames)

    def width(self, layout: Layout) -> int:
        return (1 + len(self.variants)) * len(self.emphasis())

    def emphasis(self) -> np.ndarray:
        """Each entry's share of a squared distance."""
        shares = np.ones(self.layout.learned, np.float32)
        shares *= (1 - _TEXTURE_SHARE) / max(1, len(shares))
        if plain := self.layout.plain:
            own = emphasis(Textures(plain).steadier.layout)
            return np.concatenate([shares, _TEXTURE_SHARE * own / own.sum()])
        return shares

    def _means(self, frames: np.ndarray) -> np.ndarray:
        random, crops = np.random.default_rng(zlib.crc32(frames[0].tobytes())), [frames]
        for variant in self.variants:
            length = 1 + int(random.choice(variant.seconds) / self.layout.frame_seconds)
            crops.append(frames[random.integers(max(1, len(frames) - length + 1)) :][:length])
        return np.stack([crop.mean(0) for crop in crops])


class _PooledRidge(Classifier):
    def __init__(self, task: Task, layout: Layout, settings: PooledRidge) -> None:
        super().__init__(task)
        self.settings, self._view = settings, Summaries(layout)
        self.ridge = KernelRidge(torch.from_numpy(self._view.emphasis()))

    def fit(self, data: TrainingSet) -> None:
        settings, view = self.settings, Remembered(Summaries(self._view.layout, VARIANTS))
        self.ridge.fit(
            Examples(data.tracks, view, data.workers),
            data,
            self.task,
            landmarks=settings.landmarks,
            class_weights=self.task.class_weights(data.targets, settings.balance),
            seed=settings.seed,
        )

    def scores(self, track: np.ndarray) -> Scores:
        scores = self.ridge(torch.from_numpy(self._view(track))).mean(0, keepdim=True)
        return Scores(self.task.probabilities(self.ridge.calibration(scores))[0].numpy())

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self.ridge.points(torch.from_numpy(self._view(track))).mean(0).numpy()
