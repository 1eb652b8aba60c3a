"""The papers' network: sigmoid layers and an output layer over single frames, which then vote."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.networks import Network
from genre_ray.classifiers.task import Scores, Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.features.layout import Layout
from genre_ray.training.descent import decay_groups
from genre_ray.training.examples import Examples
from genre_ray.training.layers import Dense, Dropout, Scaler, keep_all

if TYPE_CHECKING:
    from genre_ray.classifiers.dnn import Dnn


class FrameNetwork(Network):
    settings: Dnn

    def __init__(
        self, task: Task, layout: Layout, settings: Dnn, encoder: Encoder | None = None
    ) -> None:
        super().__init__(task, layout, settings, encoder)
        self.view = self.encoder.view
        self.output = Dense(self.encoder.units, len(task.classes), self.generator)

    @property
    def spares_validation(self) -> bool:
        return bool(self.settings.patience)

    def forward(self, examples: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        return self.output(self.encoder(examples, dropout))

    def prepare(self, training: Examples) -> torch.optim.Optimizer:
        scaler = Scaler(training.width).to(training.workers.device)
        self.encoder.rescale(scaler.fit(training.chunks(), training.workers))
        groups = decay_groups(self, self.settings.decay)
        return torch.optim.SGD(groups, self.settings.rate, self.settings.momentum, fused=True)

    def fit(self, data: TrainingSet) -> None:
        self.supervise(data)

    def scores(self, track: np.ndarray) -> Scores:
        return self.task.vote(self.task.probabilities(self(torch.tensor(self.view(track)))).numpy())

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self.encoder.embed(track)
