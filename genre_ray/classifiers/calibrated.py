"""Calibration and thresholds for a classifier of tags that has none of its own."""

from dataclasses import replace

import numpy as np
import torch

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.task import Calibration, Scores
from genre_ray.training.folds import held_out

_SOFTENING = 1e-3  # a forest's probability of 0 is no certainty


class Calibrated(Classifier):
    """It learns them from the validation tracks, which `scorer` therefore never trains on."""

    def __init__(self, scorer: Classifier, seed: int) -> None:
        super().__init__(scorer.task)
        self.scorer, self.calibration, self._seed = scorer, Calibration(), seed

    def fit(self, data: TrainingSet) -> None:
        own = data
        if not self.scorer.spares_validation:
            own = data.take(~data.is_validation)
            own = replace(own, is_validation=held_out(own.targets, own.groups, seed=self._seed))
        self.scorer.fit(own)
        if data.workers.is_leader:
            held = data.take(data.is_validation) if data.is_validation.sum() > 1 else data
            scores = torch.cat(held.tracks.mapped(self._logits))
            self.calibration = self.task.calibrate(scores, held.targets, among=data.targets)

    def scores(self, track: np.ndarray) -> Scores:
        return Scores(self.task.probabilities(self.calibration(self._logits(track)))[0].numpy())

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self.scorer.embed(track)

    def _logits(self, track: np.ndarray) -> torch.Tensor:
        shares = torch.tensor(self.scorer.scores(track).probabilities, dtype=torch.float32)
        return ((shares + _SOFTENING) / (1 - shares + _SOFTENING)).log()[None]
