"""Scores of held-out predictions. Intervals are 95%, and allow for a group's being alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_Z = 1.959964
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Outcome:
    """One method's predictions, one entry a test track."""

    positions: np.ndarray  # among the labelled tracks
    fold: np.ndarray
    truth: np.ndarray
    groups: np.ndarray
    probabilities: np.ndarray  # (tracks, classes)
    frame_votes: np.ndarray | None  # (tracks, classes)
    histories: list[list[dict[str, float]]]  # one a fold
    seconds: float  # of CPU time, summed over the folds

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @property
    def is_right(self) -> np.ndarray:
        return self.predicted == self.truth


def score(outcome: Outcome, classes: list[str]) -> dict[str, Any]:
    truth, right = outcome.truth, outcome.is_right
    confusion = np.zeros((len(classes),) * 2, int)
    np.add.at(confusion, (truth, outcome.predicted), 1)
    hits, support, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    tracks = np.arange(len(truth))
    votes = outcome.frame_votes
    return {
        "accuracy": float(right.mean()),
        "interval": accuracy_interval(right, outcome.groups),
        "balanced_accuracy": float((hits[support > 0] / support[support > 0]).mean()),
        "frame_accuracy": None
        if votes is None
        else float(votes[tracks, truth].sum() / votes.sum()),
        "log_loss": float(-np.log(outcome.probabilities[tracks, truth].clip(min=1e-12)).mean()),
        "calibration_error": _calibration_error(outcome.probabilities.max(1), right),
        "tracks": len(truth),
        "classes": {
            name: {
                "precision": float(hits[n] / claimed[n]) if claimed[n] else None,
                "recall": float(hits[n] / support[n]) if support[n] else None,
                "tracks": int(support[n]),
            }
            for n, name in enumerate(classes)
        },
        "confusion": confusion.tolist(),
        "folds": [
            {
                "tracks": int((outcome.fold == n).sum()),
                "accuracy": float(right[outcome.fold == n].mean()),
            }
            for n in np.unique(outcome.fold)
        ],
        "cpu_seconds": outcome.seconds,
    }


def accuracy_interval(is_right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Wilson's interval, for the number of independent tracks that the groups are worth."""
    share, count = float(is_right.mean()), float(len(is_right))
    if variance := _variance_of_mean(is_right.astype(float), groups):
        count = min(count, share * (1 - share) / variance)
    elif share in (0, 1):
        count = len(np.unique(groups))
    center = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * (share * (1 - share) / count + _Z**2 / (4 * count**2)) ** 0.5 / (1 + _Z**2 / count)
    return max(0, center - half), min(1, center + half)


def paired_difference(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """How much more often `first` is right than `second` on the same tracks."""
    gains = first.astype(float) - second
    mean, half = float(gains.mean()), _Z * _variance_of_mean(gains, groups) ** 0.5
    return {"difference": mean, "difference_interval": (mean - half, mean + half)}


def _variance_of_mean(values: np.ndarray, groups: np.ndarray) -> float:
    """The cluster-robust estimate."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float((totals**2).sum() / len(values) ** 2 * len(totals) / max(1, len(totals) - 1))


def _calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))
