"""`texture-net`, the default: a network that pools over time, and a kernel machine on texture."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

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
    Method,
    NetworkMethod,
    Patience,
    Rate,
)
from genre_ray.classifiers.networks import Network
from genre_ray.classifiers.svm import Svm
from genre_ray.classifiers.task import Calibration, Scores, Task
from genre_ray.encoders.convolutional import CodedTextures, ConvolutionalEncoder
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Layers
from genre_ray.encoders.segment_encoder import TEXTURE_UNITS, PooledFrames, SegmentEncoder
from genre_ray.encoders.segments import SAMPLED_FRAMES, VARIANTS, Segments, Textures
from genre_ray.features.layout import Layout
from genre_ray.training.descent import decay_groups
from genre_ray.training.examples import Examples, row_count
from genre_ray.training.layers import Dense, Dropout, Scaler, keep_all
from genre_ray.training.remembering import Remembered
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workload import Phase, Workload, texture_seconds

_USUAL_SHARE, _SHARE_DEVIATION = 0.95, 0.1  # a prior, since a few validation tracks say little
_LEAST_STEPS, _MOST_GROWTH = 250, 16  # in an epoch; and of the batch
_TUNES_ALL_FROM = 18_000  # examples: about 2,000 clips. Tuning convolutions makes a step far dearer


class TextureNet(NetworkMethod):
    revision: ClassVar = 3
    reads_bands: ClassVar = True
    takes_encoder: ClassVar = True
    preferred_objective: ClassVar = "contrastive"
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

    @property
    def has_usual_network(self) -> bool:
        own = NetworkMethod.model_fields.keys() - Method.model_fields.keys() | {"svm_share"}
        return self.model_dump(include=own) == TextureNet().model_dump(include=own)

    def sized_for(self, tracks: TrackFrames) -> dict[str, Any]:
        """A larger batch, and a rate that rises with its root. It goes by the data alone."""
        steps = row_count(tracks, Segments(tracks.layout, VARIANTS)) // self.batch
        growth = min(_MOST_GROWTH, 1 << max(0, (steps // _LEAST_STEPS).bit_length() - 1))
        if growth == 1 or "batch" in self.model_fields_set:
            return {}
        return {"batch": self.batch * growth, "rate": self.rate * growth**0.5}

    def workload(self, tracks: TrackFrames) -> Workload:
        view = Segments(tracks.layout, VARIANTS, self.context)
        frames = super().workload(tracks)[0]
        weights = frames.weights + len(view.emphasis) * TEXTURE_UNITS
        shape = row_count(tracks, view), view.width(tracks.layout), frames.passes, self.batch
        operations = SAMPLED_FRAMES * frames.operations
        return Workload([Phase(*shape, weights, operations, texture_seconds(tracks))])


class _TextureNet(Network):
    settings: TextureNet
    encoder: SegmentEncoder

    def __init__(
        self, task: Task, layout: Layout, settings: TextureNet, encoder: Encoder | None
    ) -> None:
        super().__init__(task, layout, settings, encoder)
        seen = layout if settings.steady else layout._replace(paths=None)
        self._variants = VARIANTS if settings.steady else ()
        self._textures, self._has_few = Textures(seen), False
        is_usual = task.is_exclusive and seen.paths and settings.has_usual_network
        self._needs_network = encoder is not None or not is_usual
        if isinstance(self.encoder, ConvolutionalEncoder):
            self.frozen = deepcopy(self.encoder)  # for the kernel, while the network's is tuned
            self._textures = CodedTextures.of(self.frozen)
        else:
            segments = Segments(seen, context=self.encoder.context)
            self.encoder = PooledFrames(self.encoder, segments, self.generator)
        self.view = Remembered(replace(self.encoder.view, variants=self._variants))
        self._emphasis = torch.from_numpy(self._textures.emphasis)
        self.output = Dense(self.encoder.units, len(task.classes), self.generator)
        self.calibration = Calibration()
        is_exact, share = not settings.landmarks, settings.svm_share
        self.share = nn.Buffer(
            torch.tensor(_USUAL_SHARE if share is None else share), persistent=share is None
        )
        self.svm = Svm(len(self._emphasis)) if self.share and is_exact else None
        self.ridge = KernelRidge(self._emphasis) if self.share and not is_exact else None

    def forward(self, examples: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        return self.output(dropout(self.encoder(examples, dropout)))

    @property
    def _with_fixed_trunk(self) -> ConvolutionalEncoder | None:
        encoder = self.encoder
        return encoder if isinstance(encoder, ConvolutionalEncoder) and self._has_few else None

    def fixed(self, rows: torch.Tensor) -> torch.Tensor:
        encoder = self._with_fixed_trunk
        return encoder.through_trunk(encoder.scaler(rows)) if encoder else rows

    def tuned(self, values: torch.Tensor, dropout: Dropout) -> torch.Tensor:
        if not (encoder := self._with_fixed_trunk):
            return self(values, dropout)
        return self.output(dropout(encoder.after_trunk(values, dropout)))

    def prepare(self, training: Examples) -> torch.optim.Optimizer:
        groups = decay_groups(nn.ModuleList([self.encoder, self.output]), self.settings.decay)
        if encoder := self._with_fixed_trunk:
            trunk = set(encoder.trunk())
            groups = [g | {"params": [p for p in g["params"] if p not in trunk]} for g in groups]
        else:
            scaler = Scaler(training.width).to(training.workers.device)
            self.encoder.rescale(scaler.fit(training.chunks(), training.workers))
        return torch.optim.AdamW(groups, self.settings.rate, fused=True)

    def fit(self, data: TrainingSet) -> None:
        settings = self.settings
        weights = self.task.class_weights(data.targets, settings.balance)
        self._has_few = row_count(data.tracks, self.view) < _TUNES_ALL_FROM
        # With one label, a network from a random start adds nothing to so few (docs/results.md).
        if not self._needs_network and len(data.tracks) <= settings.landmarks:
            self.share.fill_(1)
        if self.share < 1 or data.is_kept:  # it gives the embedding too
            self.supervise(data, weights)
        if self.ridge:
            view = Remembered(self._textures.for_training(self._variants))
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
        if self.share < 1 and settings.patience and data.is_validation.any():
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
        logits = torch.zeros(1, len(self.task.classes))
        if self.share < 1:
            logits = self.calibration(self._network_scores(track))
        if self.ridge:
            scores = self.ridge(torch.from_numpy(self._textures(track))).mean(0, keepdim=True)
            logits = logits.lerp(self.ridge.calibration(scores), self.share)
        if self.svm:
            logits = logits.lerp(self.svm(self._texture_of(track)), self.share)
        return Scores(self.task.probabilities(logits)[0].numpy())

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self.encoder.embed(track)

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
        return self(torch.from_numpy(self.encoder.view(track))).mean(0, keepdim=True)
