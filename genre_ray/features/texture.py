"""Texture: statistics of a run of frames, over time and along log-frequency.

A mean and a deviation say what sounds are there. The rest says how they are arranged: how fast
they change, whether the spectrum has partials or is smooth, and which bands move together.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from genre_ray.features.layout import Layout
from genre_ray.features.partials import fine_structure, intervals, recurrence, upper_triangle

_RIPPLE_SPACINGS = (1, 2, 4)  # in bands; at 8 an octave, from single partials to formants
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16)  # in frames
_FLOOR = 1e-3
_TIME = -2  # the axis


class _Family(NamedTuple):
    values: np.ndarray
    weight: float = 0  # of all its entries together; by default, the root of their number


def texture(frames: np.ndarray, layout: Layout) -> np.ndarray:
    """(..., frames, width) -> (..., entries), float32.

    With x the frames, s their `layout.bands` and Δ the difference in time, the entries are:

    - mean x, std x and mean |Δx|, of each column;
    - mean `ripple`(s) and mean `ripple`(Δs);
    - `log_covariance` of s, averaged over every 3 bands;
    - `persistence`(s).

    Features without bands have only the first line. Steadied scattering has `_musical_families`.
    """
    return np.concatenate([f.values for f in _families(frames, layout)], -1, dtype=np.float32)


@cache
def emphasis(layout: Layout) -> np.ndarray:
    """(entries,): each one's share of a squared distance. No family counts by its size alone."""
    families = _families(np.zeros((2, layout.width), np.float32), layout)
    sizes = [(len(values), weight) for values, weight in families if len(values)]
    shares = [np.full(size, weight / size or size**-0.5, np.float32) for size, weight in sizes]
    return np.concatenate(shares)


def mean_and_deviation(frames: np.ndarray) -> np.ndarray:
    """(..., width) -> (2 * width,), over all leading axes."""
    rows = frames.reshape(-1, frames.shape[-1])
    return np.concatenate([rows.mean(0), rows.std(0)])


def ripple(spectrum: np.ndarray) -> np.ndarray:
    """Scattering along frequency: |2 s[b] − s[b − k] − s[b + k]| for k = 1, 2, 4, end to end.

    (..., bands) -> (..., 3 * bands − 14).
    """
    return np.abs(np.concatenate([fine_structure(spectrum, k) for k in _RIPPLE_SPACINGS], -1))


def log_covariance(values: np.ndarray) -> np.ndarray:
    """The upper triangle of logm(cov + 0.001 I), under which plain distance compares covariances.

    (..., frames, n) -> (..., n (n + 1) / 2).
    """
    centered = values - values.mean(_TIME, np.float64, keepdims=True)
    spreads, directions = np.linalg.eigh(centered.mT @ centered / (values.shape[_TIME] - 1))
    logarithm = (directions * np.log(spreads.clip(min=0) + _FLOOR)[..., None, :]) @ directions.mT
    return logarithm[..., *upper_triangle(values.shape[-1])]


def persistence(spectrum: np.ndarray) -> np.ndarray:
    """mean |s[t + lag] − s[t]| / (std s + 0.001) at 8 lags, averaged over every 6 bands.

    (..., frames, bands) -> (..., 8 * (bands // 6)), lag by lag.
    """
    lags = [min(lag, spectrum.shape[_TIME] - 1) for lag in _LAGS]
    moves = [np.abs(spectrum[..., lag:, :] - spectrum[..., :-lag, :]).mean(_TIME) for lag in lags]
    relative = np.stack(moves, _TIME) / (spectrum.std(_TIME, keepdims=True) + _FLOOR)
    return _pooled(relative, 6).reshape(*spectrum.shape[:_TIME], -1)


def _families(frames: np.ndarray, layout: Layout) -> list[_Family]:
    if frames.shape[_TIME] == 1:
        frames = frames.repeat(2, _TIME)
    if layout.modulations:
        return _musical_families(frames, layout)
    steps = np.diff(frames, axis=_TIME)
    found = [frames.mean(_TIME), frames.std(_TIME), np.abs(steps).mean(_TIME)]
    if layout.bands:
        found = [part for moment in found for part in np.split(moment, [layout.bands.stop], -1)]
        found += _of_spectrum(frames[..., layout.bands.start : layout.bands.stop])
    return [*map(_Family, found)]


def _of_spectrum(spectrum: np.ndarray) -> list[np.ndarray]:
    return [
        ripple(spectrum).mean(_TIME),
        ripple(np.diff(spectrum, axis=_TIME)).mean(_TIME),
        log_covariance(_pooled(spectrum, 3)),
        persistence(spectrum),
    ]


def _musical_families(frames: np.ndarray, layout: Layout) -> list[_Family]:
    """Order 2's deviation and change, which are mostly noise, give way to these:

    - the `intervals` of the partials and of their changes, and their `recurrence`;
    - how far order 2 differs between neighbouring bands, by octave and rate;
    - the `log_covariance` of ripple, modulation and loudness.
    """
    spectrum, modulation = np.split(frames, [layout.bands.stop], -1)
    (upper, lower), by_octave, by_rate = _modulation_maps(layout)
    fine, steps = fine_structure(spectrum), np.diff(spectrum, axis=_TIME)
    contrast = np.abs(modulation[..., upper] - modulation[..., lower]).mean(_TIME) @ by_octave
    together = [_pooled(np.abs(fine), 8), 3 * modulation @ by_rate, _pooled(spectrum, 13)]
    moments = [spectrum.mean(_TIME), spectrum.std(_TIME), np.abs(steps).mean(_TIME)]
    return [
        *map(_Family, [*moments, modulation.mean(_TIME), *_of_spectrum(spectrum)]),
        _Family(intervals(fine), 12),
        _Family(intervals(fine_structure(steps)), 8),
        _Family(recurrence(fine), 8),
        _Family(np.log(contrast + _FLOOR), 14),
        _Family(log_covariance(np.concatenate(together, -1)), 14),
    ]


@cache
def _modulation_maps(layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of order 2's columns that are a band apart; and averaging of pairs, and columns."""
    place = {path: number for number, path in enumerate(layout.modulations)}
    paired = [(band, rate) for band, rate in place if (band + 1, rate) in place]
    pairs = np.array([[place[band + step, rate] for band, rate in paired] for step in (0, 1)])
    octaves = [(band // 8, rate) for band, rate in paired]
    return pairs, _averaging(octaves), _averaging([(rate,) for _, rate in place])


def _averaging(keys: Sequence[tuple[int, ...]]) -> np.ndarray:
    """(keys, distinct keys): the product with it is the mean over equal keys."""
    members = np.array([[key == each for each in sorted(set(keys))] for key in keys], np.float32)
    return members / members.sum(0)


def _pooled(values: np.ndarray, size: int) -> np.ndarray:
    whole = values.shape[-1] // size * size
    return np.mean([values[..., start:whole:size] for start in range(size)], 0)
