"""How well scores rank the tracks that have a tag, and how much each track sways that."""

from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    value: float
    influence: np.ndarray  # (tracks,): the value's derivative by each track's weight


class Ranking:
    """Of (tags, tracks) scores pooled, where `truth` has both values. Figures are scikit-learn's.

    Only the positives are sorted: every score gets a level, which is odd where it ties with a
    positive and even between two.
    """

    def __init__(self, scores: np.ndarray, truth: np.ndarray) -> None:
        steps = np.append(np.unique(scores[truth]), np.inf)
        self._truth, self._levels = truth, np.empty(scores.shape, np.int32)
        for own, row in zip(self._levels, scores, strict=True):
            below = steps.searchsorted(row)
            own[:] = 2 * below + (steps[below] == row)
        size = 2 * len(steps) - 1
        self._positive = np.bincount(self._levels[truth], minlength=size).astype(float)
        self._negative = -self._positive
        np.add.at(self._negative, self._levels.ravel(), 1.0)
        # At each level or above it.
        self._true, self._false = (n[::-1].cumsum()[::-1] for n in (self._positive, self._negative))
        self._claimed = (self._true + self._false).clip(min=1)
        self.average_precision = float(
            self._positive @ (self._true / self._claimed) / self._true[0]
        )

    def roc_auc(self) -> Estimate:
        positives, negatives = self._true[0], self._false[0]
        beaten = 1 - (self._false - self._negative / 2) / negatives
        beating = (self._true - self._positive / 2) / positives
        area = float(self._positive @ beaten / positives)
        return self._estimate(area, (beating - area) / negatives, (beaten - area) / positives)

    def pr_auc(self) -> Estimate:
        """A track changes the precision at every positive that it is not below."""
        area, steepness = self.average_precision, self._positive / self._claimed**2
        if_negative = -np.cumsum(steepness * self._true)
        if_positive = np.cumsum(steepness * self._false) + self._true / self._claimed - area
        return self._estimate(area, if_negative / self._true[0], if_positive / self._true[0])

    def _estimate(self, value: float, if_negative: np.ndarray, if_positive: np.ndarray) -> Estimate:
        total = np.zeros(self._truth.shape[1])
        for own, row in zip(self._levels, self._truth, strict=True):
            total += np.where(row, if_positive[own], if_negative[own])
        return Estimate(value, total)


def f1(decided: np.ndarray, truth: np.ndarray) -> Estimate:
    """Of (tags, tracks) pooled. `truth` must have a positive."""
    hits, mentions = (decided & truth).sum(0), decided.sum(0) + truth.sum(0)
    value = float(2 * hits.sum() / mentions.sum())
    return Estimate(value, (2 * hits - value * mentions) / mentions.sum())
