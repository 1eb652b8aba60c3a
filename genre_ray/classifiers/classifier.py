"""The one interface behind every method."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from genre_ray.models.encoder import Encoder
from genre_ray.models.frames import TrackFrames
from genre_ray.models.journal import Journal, Tensors
from genre_ray.models.team import Team

if TYPE_CHECKING:  # the mathematics runs with torch and numpy alone
    from genre_ray.models.settings import Training


@dataclass(frozen=True)
class Lesson:
    """All that a classifier may learn from. Test tracks are never in it."""

    tracks: TrackFrames
    is_validation: np.ndarray  # (tracks,) for stopping and calibration; others may train on them
    groups: np.ndarray  # (tracks,) any further split keeps equal numbers together
    classes: int
    bands: int  # first-order scattering columns, which follow column 0
    settings: "Training"
    encoder: Encoder | None = None
    team: Team = field(default_factory=Team)
    journal: Journal = field(default_factory=lambda: Journal("", Team()))


class Verdict(NamedTuple):
    probabilities: np.ndarray  # (classes,)
    frame_votes: np.ndarray | None = None  # (classes,) where single frames are classified


class Classifier(Protocol):
    """Wholly described by its tensors, so saving and loading it need no code of its own."""

    tensors: Tensors

    def __init__(self, tensors: Tensors) -> None: ...

    @classmethod
    def fit(cls, lesson: Lesson) -> Self | None:
        """Called on every worker. The leader gets the classifier; others may get None."""

    def classify(self, frames: np.ndarray) -> Verdict:
        """Judge one track from its (frames, width) features."""

    def embed(self, frames: np.ndarray) -> np.ndarray:
        """One vector for a track: what the classifier's last step sees."""


def majority(probabilities: np.ndarray) -> Verdict:
    """Each row votes for its likeliest class. The mean probability is one more, to break ties."""
    votes = np.bincount(probabilities.argmax(1), minlength=probabilities.shape[1])
    return Verdict((votes + probabilities.mean(0)) / (len(probabilities) + 1), votes)


def mean_and_deviation(frames: np.ndarray) -> np.ndarray:
    return np.concatenate([frames.mean(0), frames.std(0)])
