"""`texture-net`, the default: a network that pools over time, averaged with an SVM on texture."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.methods import (
    BatchSize,
    Decay,
    DropoutShare,
    Epochs,
    NetworkMethod,
    Patience,
    Rate,
)
from genre_ray.classifiers.networks import Network
from genre_ray.classifiers.svm import Svm
from genre_ray.classifiers.task import Calibration, Scores, Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Layers
from genre_ray.features.layout import Layout
from genre_ray.features.texture import emphasis, texture
from genre_ray.training.descent import decay_groups
from genre_ray.training.examples import Examples, Neighbours
from genre_ray.training.layers import Dense, Dropout, Scaler, keep_all

SVM_TRACKS = 4000
"""The SVM learns from no more than this, so the whole costs time in proportion to the tracks."""

SAMPLED_FRAMES = 8
_SEGMENT_FRAMES = 40  # 15 s of scattering
_SEGMENT_HOP = 10
_SEGMENTS_AT_ONCE = 8  # bounds the memory that a long track takes
_TEXTURE_UNITS = 256
_OUTLIER = 6.0  # standard deviations; digital silence lies far beyond


class TextureNet(NetworkMethod):
    reads_bands: ClassVar = True
    takes_encoder: ClassVar = True
    cost: ClassVar = 2e-4

    layers: Layers = (512,)
    epochs: Epochs = 30
    patience: Patience = 4
    batch: BatchSize = 64
    rate: Rate = 2e-4
    decay: Decay = 0.05
    dropout: DropoutShare = 0.5
    svm_share: float = Field(default=0.7, ge=0, le=1, description="the SVM's say")
    balance: float = Field(
        default=0.5, ge=0, le=1, description="0 favours common classes, 1 treats all alike"
    )

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        return _TextureNet(task, layout, self, encoder)


@dataclass(frozen=True)
class Segments:
    """One row a segment: a few of its frames side by side, then its texture."""

    layout: Layout
    context: int

    def __call__(self, track: np.ndarray) -> np.ndarray:
        frames = track.shape[1]
        length, count = min(frames, _SEGMENT_FRAMES), int(self.count(np.array(frames)))
        starts = np.linspace(0, frames - length, count).astype(int)[:, None]
        phases = (np.arange(count)[:, None] % 5 + 0.5) / 5  # overlapping segments sample others
        centers = starts + (np.arange(SAMPLED_FRAMES) + phases) * length / SAMPLED_FRAMES
        sampled = Neighbours(self.context).at(track, centers.astype(int).ravel())
        batches = np.array_split(starts + np.arange(length), -(-count // _SEGMENTS_AT_ONCE))
        textures = [texture(excerpt[rows], self.layout) for excerpt in track for rows in batches]
        return np.hstack([sampled.reshape(len(track) * count, -1), np.concatenate(textures)])

    def count(self, frames: np.ndarray) -> np.ndarray:
        return 1 + np.maximum(frames - _SEGMENT_FRAMES, 0) // _SEGMENT_HOP

    def width(self, layout: Layout) -> int:
        return SAMPLED_FRAMES * self.context * layout.width + len(emphasis(layout))


class _TextureNet(Network):
    settings: TextureNet

    def __init__(
        self, task: Task, layout: Layout, settings: TextureNet, encoder: Encoder | None
    ) -> None:
        super().__init__(task, layout, settings, encoder)
        self.view, entries = Segments(layout, self.encoder.context), len(emphasis(layout))
        self.scaler, self.texture = Scaler(entries), Dense(entries, _TEXTURE_UNITS, self.generator)
        pooled = 2 * self.encoder.units + _TEXTURE_UNITS
        self.output = Dense(pooled, len(task.classes), self.generator)
        self.calibration = Calibration()
        self.svm = Svm(entries) if settings.svm_share else None

    def forward(self, examples: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        return self.output(dropout(self._pooled(examples, dropout)))

    def prepare(self, training: Examples) -> torch.optim.Optimizer:
        device = training.workers.device
        whole = Scaler(training.width).to(device).fit(training.chunks(), training.workers)
        of_frames = Scaler(len(self.encoder.scaler.mean)).to(device)
        for name, statistic in whole.named_buffers():
            frames, textures = self._parts(statistic[None])
            of_frames.get_buffer(name).copy_(frames[0].mean(0))  # they share their layers
            self.scaler.get_buffer(name).copy_(textures[0])
        self.encoder.rescale(of_frames)
        groups = decay_groups(self, self.settings.decay)
        return torch.optim.AdamW(groups, self.settings.rate, fused=True)

    def fit(self, data: TrainingSet) -> None:
        weights = self.task.class_weights(data.targets, self.settings.balance)
        self.supervise(data, weights)
        if not data.workers.is_leader:
            return
        if self.settings.patience and data.is_validation.any():
            held = data.take(data.is_validation)
            scores = torch.cat(held.tracks.mapped(self._network_scores))
            self.calibration = self.task.calibrate(scores, held.targets, weights)
        if self.svm:
            sample = data.take(_balanced_sample(self.task.strata(data.targets), self.settings.seed))
            # Calibrated for the classes' shares in the whole set, not in this sample.
            shares = (self.task.membership(each.targets).mean(0) for each in (data, sample))
            weights = weights * torch.tensor(next(shares) / next(shares).clip(min=1e-9)).float()
            self.svm.fit(
                torch.cat(sample.tracks.mapped(self._texture_of)),
                sample.targets,
                sample.groups,
                self.task,
                emphasis=torch.from_numpy(emphasis(self.layout)),
                weights=weights.clamp(min=1e-9),
            )

    def scores(self, track: np.ndarray) -> Scores:
        logits = self.calibration(self._network_scores(track))
        if self.svm:
            logits = logits.lerp(self.svm(self._texture_of(track)), self.settings.svm_share)
        return Scores(self.task.probabilities(logits)[0].numpy())

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self._pooled(torch.from_numpy(self.view(track))).mean(0).numpy()

    def _texture_of(self, track: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(texture(track, self.layout).mean(0, keepdims=True))

    def _network_scores(self, track: np.ndarray) -> torch.Tensor:
        """(1, classes): the mean of the segments' logits."""
        return self(torch.from_numpy(self.view(track))).mean(0, keepdim=True)

    def _parts(self, examples: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        entries = len(self.scaler.mean)
        return examples[:, :-entries].unflatten(1, (SAMPLED_FRAMES, -1)), examples[:, -entries:]

    def _pooled(self, examples: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        frames, textures = self._parts(examples)
        codes = self.encoder.codes(self.encoder.scaler(frames).clamp_(-_OUTLIER, _OUTLIER))
        mean = codes.mean(1)
        spread = (codes - mean[:, None]).abs().mean(1)
        textures = self.texture(dropout(self.scaler(textures).clamp_(-_OUTLIER, _OUTLIER))).relu()
        return torch.cat([mean, spread, textures], 1)


def _balanced_sample(strata: np.ndarray, seed: int) -> np.ndarray:
    """Positions of up to `SVM_TRACKS` tracks. The commonest strata give up tracks first."""
    order = np.random.default_rng(seed).permutation(len(strata))
    rank = np.empty(len(strata), int)
    for stratum in np.unique(strata):
        rank[strata[order] == stratum] = np.arange(np.count_nonzero(strata == stratum))
    return np.sort(order[np.argsort(rank, kind="stable")[:SVM_TRACKS]])
