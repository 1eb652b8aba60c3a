"""`kernel-ridge`: a kernel machine on one vector an excerpt, for any features and any size."""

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
from genre_ray.encoders.linear import LinearEncoder
from genre_ray.encoders.segments import VARIANTS
from genre_ray.encoders.summaries import Summaries
from genre_ray.features.layout import Layout
from genre_ray.training.examples import Examples, View
from genre_ray.training.remembering import Remembered


class PooledRidge(Method):
    reads_bands: ClassVar = True
    takes_encoder: ClassVar = True
    pools: ClassVar = True
    preferred_objective: ClassVar = "linear"
    cost: ClassVar = 1e-4

    landmarks: int = Field(default=2048, ge=1, le=16384, description="of the kernel machine")
    balance: Balance = 0.5

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        assert encoder is None or isinstance(encoder, LinearEncoder)
        return _PooledRidge(task, layout, self, encoder)


@dataclass(frozen=True)
class _Coded:
    """Each vector in a row of `view` is followed by its code."""

    view: View
    encoder: LinearEncoder

    def __call__(self, track: np.ndarray) -> np.ndarray:
        vectors = torch.from_numpy(self.view(track)).unflatten(1, (-1, len(self.encoder.stretch)))
        return torch.cat([vectors, self.encoder(vectors)], -1).flatten(1).numpy()

    def count(self, frames: np.ndarray) -> np.ndarray:
        return self.view.count(frames)

    def width(self, layout: Layout) -> int:
        plain = self.view.width(layout)
        return plain + plain // len(self.encoder.stretch) * self.encoder.units


class _PooledRidge(Classifier):
    def __init__(
        self, task: Task, layout: Layout, settings: PooledRidge, encoder: LinearEncoder | None
    ) -> None:
        super().__init__(task)
        self.settings, self.encoder, self._layout = settings, encoder, layout
        self._view = self._coded(plain := Summaries(layout))
        self.ridge = KernelRidge(torch.from_numpy((encoder or plain).emphasis()))

    def _coded(self, view: View) -> View:
        return _Coded(view, self.encoder) if self.encoder else view

    def fit(self, data: TrainingSet) -> None:
        settings, view = self.settings, self._coded(Remembered(Summaries(self._layout, VARIANTS)))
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
