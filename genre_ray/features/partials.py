"""Statistics of a spectrum's fine structure: how its partials are spaced, and if they recur."""

from functools import cache

import numpy as np

_QUANTILES = np.array([0.1, 0.5, 0.9, 0.99])
_LAGS = (1, 2, 3, 4, 6, 8)  # in frames
_MOST_FRAMES = 128  # that are compared with each other
_LEAST = np.float32(1e-6)

upper_triangle = cache(np.triu_indices)


def fine_structure(spectrum: np.ndarray, spacing: int = 1) -> np.ndarray:
    """2 s[b] − s[b − spacing] − s[b + spacing]. (..., bands) -> (..., bands − 2 * spacing)."""
    inner = spectrum[..., spacing:-spacing]
    return 2 * inner - spectrum[..., : -2 * spacing] - spectrum[..., 2 * spacing :]


def intervals(fine: np.ndarray) -> np.ndarray:
    """The autocorrelation along log-frequency, which peaks at the intervals between partials.

    It is taken in three overlapping thirds of the bands, and is the same in every key.
    (..., frames, bands) -> (..., 3 * (bands // 5)), third by third.
    """
    bands = fine.shape[-1]
    products = fine.mT @ fine / fine.shape[-2]
    rows = (bands // 5 * np.arange(3))[:, None, None] + np.arange(max(1, bands // 3))
    others = rows + np.arange(1, bands // 5 + 1)[:, None]
    power = (products[..., rows, rows].mean(-1) + products[..., others, others].mean(-1)) / 2
    return (products[..., rows, others].mean(-1) / (power + _LEAST)).reshape(*fine.shape[:-2], -1)


def recurrence(fine: np.ndarray) -> np.ndarray:
    """The cosine between frames: 4 quantiles over those that do not overlap; its mean at 6 lags.

    (..., frames, bands) -> (..., 10). There must be at least two frames.
    """
    middle = fine[..., max(0, fine.shape[-2] - _MOST_FRAMES) // 2 :, :][..., :_MOST_FRAMES, :]
    units = middle / (np.linalg.norm(middle, axis=-1, keepdims=True) + _LEAST)
    cosines, frames = units @ units.mT, units.shape[-2]
    ranked = np.sort(cosines[..., *upper_triangle(frames, min(2, frames - 1))])
    near = [cosines.diagonal(min(lag, frames - 1), -2, -1).mean(-1) for lag in _LAGS]
    quantiles = ranked[..., np.round(_QUANTILES * (ranked.shape[-1] - 1)).astype(int)]
    return np.concatenate([quantiles, np.stack(near, -1)], -1)
