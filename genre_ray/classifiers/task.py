"""The task: what a track's target is, how it is learned, and how answers are made and scored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from genre_ray.training.checkpoints import Entry
from genre_ray.training.layers import Arrays


class Scores(NamedTuple):
    """What a classifier says of one track."""

    probabilities: np.ndarray  # (classes,)
    frame_votes: np.ndarray | None = None  # (classes,) where single frames are classified


@dataclass(frozen=True)
class HeldOut:
    """One method's predictions, one entry a test track."""

    positions: np.ndarray  # among the labelled tracks
    fold: np.ndarray
    targets: np.ndarray
    groups: np.ndarray
    probabilities: np.ndarray  # (tracks, classes)
    frame_votes: np.ndarray | None  # (tracks, classes)
    histories: list[list[Entry]]  # one a fold
    seconds: float  # of CPU time, summed over the folds
    thresholds: np.ndarray | None = None  # (folds, classes), for tags


class Calibration(Arrays):
    """scores -> logits: gain * scores + bias. For tags it keeps their "thresholds" too."""

    def __init__(self, gain: Any = 1.0, bias: Any = 0.0) -> None:
        super().__init__()
        self.keep(gain=gain, bias=bias)

    def forward(self, scores: torch.Tensor) -> torch.Tensor:
        return self["gain"] * scores + self["bias"]


@dataclass(frozen=True)
class Task(ABC):
    """Targets have one entry a track, and only the task and `folds.deal` know what it is.

    In logits and scores, the classes are dimension 1.
    """

    is_exclusive: ClassVar[bool]  # whether a track is of exactly one class
    measure: ClassVar[str]  # the name of `merit` among the metrics

    classes: list[str]

    @abstractmethod
    def targets(self, tracks: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
        """Of `count` tracks, from pairs of a track's position and the number of its class."""

    @abstractmethod
    def membership(self, targets: np.ndarray) -> np.ndarray:
        """(tracks, classes): whether each track is of each class."""

    @abstractmethod
    def class_weights(self, targets: np.ndarray, balance: float) -> torch.Tensor:
        """(classes,) for `loss`. At a `balance` of 0 all are 1; at 1, all classes count alike."""

    @abstractmethod
    def first_logits(self, targets: np.ndarray) -> torch.Tensor:
        """(classes,): the biases that a network's output starts with."""

    @abstractmethod
    def loss(
        self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Summed over examples. Unweighted, its gradient is probabilities − membership."""

    @abstractmethod
    def probabilities(self, logits: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def calibrate(
        self,
        scores: torch.Tensor,
        targets: np.ndarray,
        weights: torch.Tensor | None = None,
        *,
        among: np.ndarray | None = None,
    ) -> Calibration:
        """From the scores of tracks that were not trained on, some of the targets `among`."""

    @abstractmethod
    def vote(self, probabilities: np.ndarray) -> Scores:
        """A track's scores from those of its parts, which are (parts, classes)."""

    @abstractmethod
    def decide(self, probabilities: np.ndarray, thresholds: np.ndarray | None = None) -> np.ndarray:
        """(tracks, classes) -> targets."""

    def answers(self, held_out: HeldOut) -> np.ndarray:
        """The targets that each fold's classifier gave its test tracks."""
        by_fold = held_out.thresholds
        return self.decide(
            held_out.probabilities, None if by_fold is None else by_fold[held_out.fold]
        )

    @abstractmethod
    def names(self, targets: np.ndarray) -> list[Any]:
        """Targets as a user reads them."""

    @abstractmethod
    def merit(self, probabilities: np.ndarray, targets: np.ndarray) -> float:
        """The one figure, from 0 to 1, that sweeps maximise."""

    @abstractmethod
    def metrics(self, held_out: HeldOut) -> dict[str, Any]:
        """The figures of metrics.json, with their "headline"."""

    @abstractmethod
    def compare(self, first: HeldOut, second: HeldOut) -> dict[str, Any]:
        """How far `first` is ahead in `merit` on the same tracks, and the interval of that."""
