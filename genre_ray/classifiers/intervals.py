"""95% intervals that allow for a group's tracks being alike."""

from typing import Any

import numpy as np

from genre_ray.classifiers.ranking import Estimate

_Z = 1.959964


def accuracy_interval(is_right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    estimate = _mean(is_right.astype(float))
    most = len(np.unique(groups)) if estimate.value in (0, 1) else len(is_right)
    return share_interval(estimate, _numbered(groups), most)


def share_interval(estimate: Estimate, groups: np.ndarray, most: float) -> tuple[float, float]:
    """Wilson's interval, for the independent trials that the groups are worth, up to `most`.

    Groups are numbers from 0.
    """
    share, count = estimate.value, most
    if 0 < share < 1 and (variance := _variance(estimate.influence, groups)):
        count = min(count, share * (1 - share) / variance)
    center = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * (share * (1 - share) / count + _Z**2 / (4 * count**2)) ** 0.5 / (1 + _Z**2 / count)
    return max(0, center - half), min(1, center + half)


def paired_difference(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """How much more often `first` is right than `second` on the same tracks."""
    return difference(_mean(first.astype(float)), _mean(second.astype(float)), _numbered(groups))


def difference(first: Estimate, second: Estimate, groups: np.ndarray) -> dict[str, Any]:
    """Between two figures of the same tracks. Groups are numbers from 0."""
    gain = first.value - second.value
    half = _Z * _variance(first.influence - second.influence, groups) ** 0.5
    return {"difference": gain, "difference_interval": (gain - half, gain + half)}


def _mean(values: np.ndarray) -> Estimate:
    return Estimate(float(values.mean()), (values - values.mean()) / len(values))


def _numbered(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]


def _variance(influence: np.ndarray, groups: np.ndarray) -> float:
    """The cluster-robust estimate: G / (G − 1) Σ_g (Σ_{i in g} influenceᵢ)², for G groups."""
    count = int(np.count_nonzero(np.bincount(groups)))
    return float((np.bincount(groups, influence) ** 2).sum() * count / max(1, count - 1))
