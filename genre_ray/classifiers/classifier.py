"""The one interface behind every method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from torch import nn

from genre_ray.classifiers.task import Calibration, Scores, Task
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers


@dataclass(frozen=True)
class TrainingSet:
    """All that a classifier may learn from. Test tracks are never in it."""

    tracks: TrackFrames
    targets: np.ndarray  # these three have one entry a track
    is_validation: np.ndarray  # for stopping and calibration; others may train on them
    groups: np.ndarray  # any further split keeps equal numbers together
    checkpointer: Checkpointer = field(default_factory=Checkpointer)
    is_kept: bool = True  # or the classifier only scores a fold, and is never asked to embed

    @property
    def workers(self) -> Workers:
        return self.checkpointer.workers

    def take(self, positions: np.ndarray) -> Self:
        names = ("targets", "is_validation", "groups")
        arrays = {name: getattr(self, name)[positions] for name in names}
        return replace(self, tracks=self.tracks.take(positions), **arrays)


class Classifier(nn.Module, ABC):
    """Its `state_dict` is all that is saved. A track is (excerpts, frames, width)."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    @property
    def spares_validation(self) -> bool:
        """Whether `fit` never trains on the validation tracks."""
        return False

    @property
    def calibrations(self) -> list[Calibration]:
        return [module for module in self.modules() if isinstance(module, Calibration)]

    @property
    def thresholds(self) -> np.ndarray | None:
        """(classes,) for tags: those of the last of its calibrations that has any."""
        kept = (dict(each.named_buffers()) for each in reversed(self.calibrations))
        return next((own["thresholds"].numpy() for own in kept if "thresholds" in own), None)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """(tracks, classes) -> targets."""
        return self.task.decide(probabilities, self.thresholds)

    @abstractmethod
    def fit(self, data: TrainingSet) -> None:
        """Called on every worker. Only the leader's classifier is used, on the CPU."""

    @abstractmethod
    def scores(self, track: np.ndarray) -> Scores: ...

    @abstractmethod
    def embed(self, track: np.ndarray) -> np.ndarray:
        """One vector for a track: what the classifier's last step sees."""
