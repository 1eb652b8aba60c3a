"""`texture-net`, the default: a network that pools over time, and a kernel machine on texture."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import nn

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.kernel_ridge import KernelRidge
from genre_ray.classifiers.methods import (
    Balance,
    BatchSize,
    Decay,
    DropoutShare,
    Epochs,
    NetworkMethod,
    Patience,
    Rate,
)
from genre_ray.classifiers.networks import Network
from genre_ray.encoders.segments import SAMPLED_FRAMES, VARIANTS, Segments, Textures
from genre_ray.classifiers.svm import Svm
from genre_ray.classifiers.task import Calibration, Scores, Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Layers
from genre_ray.features.layout import Layout
from genre_ray.features.texture import emphasis
from genre_ray.training.descent import decay_groups
from genre_ray.training.examples import Examples
from genre_ray.training.layers import Dense, Dropout, Scaler, keep_all
from genre_ray.training.remembering import Remembered

_TEXTURE_UNITS = 256
_USUAL_SHARE, _SHARE_DEVIATION = 0.85, 0.1  # a prior, since a few validation tracks say little
_OUTLIER = 6.0  # standard deviations; digital silence lies far beyond


class TextureNet(NetworkMethod):
    revision: ClassVar = 2
    reads_bands: ClassVar = True
    takes_encoder: ClassVar = True
    cost: ClassVar = 4e-4

    layers: Layers = (512,)
    epochs: Epochs = 30
    patience: Patience = 4
    batch: BatchSize = 64
    rate: Rate = 2e-4
    decay: Decay = 0.05
    dropout: DropoutShare = 0.5
    svm_share: float | None = Field(
        default=None, ge=0, le=1, description="the kernel machine's say; validation decides"
    )
    landmarks: int = Field(
        default=2048, ge=0, le=16384, description="of the kernel machine; 0 solves an exact SVM"
    )
    steady: bool = Field(
        default=True,
        description="ignore level, silence and bandwidth, and train on short clips too",
    )
    balance: Balance = 0.5

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        return _TextureNet(task, layout, self, encoder)


class _TextureNet(Network):
    settings: TextureNet

    def __init__(
        self, task: Task, layout: Layout, settings: TextureNet, encoder: Encoder | None
    ) -> None:
        super().__init__(task, layout, settings, encoder)
        seen = layout if settings.steady else layout._replace(paths=None)
        self._variants = VARIANTS if settings.steady else ()
        self._segments, self._textures = Segments(seen, (), self.encoder.context), Textures(seen)
        self.view = Remembered(replace(self._segments, variants=self._variants))
        self._emphasis = torch.from_numpy(emphasis(self._textures.steadier.layout))
        entries = len(self._emphasis)
        self.scaler, self.texture = Scaler(entries), Dense(entries, _TEXTURE_UNITS, self.generator)
        pooled = 2 * self.encoder.units + _TEXTURE_UNITS
        self.output = Dense(pooled, len(task.classes), self.generator)
        self.calibration = Calibration()
        is_exact, share = not settings.landmarks, settings.svm_share
        self.share = nn.Buffer(
            torch.tensor(_USUAL_SHARE if share is None else share), persistent=share is None
        )
        self.svm = Svm(entries) if self.share and is_exact else None
        self.ridge = KernelRidge(self._emphasis) if self.share and not is_exact else None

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
        if (
            self._segments.layout.paths
        ):  # steady frames are like the encoder's only once standardised
            self.encoder.scaler = of_frames
        else:
            self.encoder.rescale(of_frames)
        groups = decay_groups(self, self.settings.decay)
        return torch.optim.AdamW(groups, self.settings.rate, fused=True)

    def fit(self, data: TrainingSet) -> None:
        settings = self.settings
        weights = self.task.class_weights(data.targets, settings.balance)
        self.supervise(data, weights)
        if self.ridge:
            view = Remembered(replace(self._textures, variants=self._variants))
            scored, logits = self.ridge.fit(
                Examples(data.tracks, view, data.workers),
                data,
                self.task,
                landmarks=settings.landmarks,
                class_weights=weights,
                seed=settings.seed,
            )
        if not data.workers.is_leader:
            return
        if self.svm:
            vectors = torch.cat(data.tracks.mapped(self._texture_of))
            options = {"emphasis": self._emphasis, "weights": weights}
            self.svm.fit(vectors, data.targets, data.groups, self.task, **options)
        if settings.patience and data.is_validation.any():
            held = data.take(data.is_validation)
            scores = torch.cat(held.tracks.mapped(self._network_scores))
            self.calibration = self.task.calibrate(
                scores, held.targets, weights, among=data.targets
            )
            if self.ridge and settings.svm_share is None:
                is_held = np.isin(np.flatnonzero(data.is_validation), scored)
                both = self.calibration(scores)[is_held], logits[data.is_validation[scored]]
                self.share.copy_(self._likely_share(*both, held.targets[is_held]))

    def scores(self, track: np.ndarray) -> Scores:
        logits, share = self.calibration(self._network_scores(track)), self.share
        if self.ridge:
            scores = self.ridge(torch.from_numpy(self._textures(track))).mean(0, keepdim=True)
            logits = logits.lerp(self.ridge.calibration(scores), share)
        if self.svm:
            logits = logits.lerp(self.svm(self._texture_of(track)), share)
        return Scores(self.task.probabilities(logits)[0].numpy())

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self._pooled(torch.from_numpy(self._segments(track))).mean(0).numpy()

    def _likely_share(
        self, network: torch.Tensor, kernel: torch.Tensor, targets: np.ndarray
    ) -> torch.Tensor:
        """The posterior mean, from both halves' logits of tracks that neither was trained on."""
        shares, wanted = torch.linspace(0, 1, 41), torch.from_numpy(targets)
        losses = torch.stack([self.task.loss(network.lerp(kernel, s), wanted) for s in shares])
        return (-losses - ((shares - _USUAL_SHARE) / _SHARE_DEVIATION) ** 2 / 2).softmax(0) @ shares

    def _texture_of(self, track: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self._textures(track).mean(0, keepdims=True))

    def _network_scores(self, track: np.ndarray) -> torch.Tensor:
        """(1, classes): the mean of the segments' logits."""
        return self(torch.from_numpy(self._segments(track))).mean(0, keepdim=True)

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
