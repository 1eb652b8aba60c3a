"""95% intervals that allow for a group's tracks being alike."""

from typing import Any

import numpy as np

_Z = 1.959964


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
    """The cluster-robust estimate: G / (G − 1) Σ_g (Σ_{i in g} (vᵢ − v̄))² / n², for G groups."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float((totals**2).sum() / len(values) ** 2 * len(totals) / max(1, len(totals) - 1))
