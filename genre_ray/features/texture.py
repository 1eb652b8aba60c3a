"""Texture: statistics of a run of frames, over time and along log-frequency.

A mean and a deviation say what sounds are there. The rest says how they are arranged: how fast
they change, whether the spectrum has partials or is smooth, and which bands move together.
"""

from functools import cache

import numpy as np

from genre_ray.features.layout import Layout

_RIPPLE_SPACINGS = (1, 2, 4)  # in bands; at 8 an octave, from single partials to formants
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16)  # in frames
_FLOOR = 1e-3
_TIME = -2  # the axis


def texture(frames: np.ndarray, layout: Layout) -> np.ndarray:
    """(..., frames, width) -> (..., entries), float32.

    With x the frames, s their `layout.bands` and Δ the difference in time, the entries are:

    - mean x, std x and mean |Δx|, of each column;
    - mean `ripple`(s) and mean `ripple`(Δs);
    - `log_covariance` of s, averaged over every 3 bands;
    - `persistence`(s).

    Features without bands have only the first line.
    """
    return np.concatenate(_families(frames, layout), -1, dtype=np.float32)


@cache
def emphasis(layout: Layout) -> np.ndarray:
    """(entries,): 1 / √(size of the entry's family), so that none counts by its size alone."""
    sizes = [len(family) for family in _families(np.zeros((2, layout.width), np.float32), layout)]
    return np.concatenate([np.full(size, size**-0.5, np.float32) for size in sizes if size])


def mean_and_deviation(frames: np.ndarray) -> np.ndarray:
    """(..., width) -> (2 * width,), over all leading axes."""
    rows = frames.reshape(-1, frames.shape[-1])
    return np.concatenate([rows.mean(0), rows.std(0)])


def ripple(spectrum: np.ndarray) -> np.ndarray:
    """Scattering along frequency: |2 s[b] − s[b − k] − s[b + k]| for k = 1, 2, 4, end to end.

    (..., bands) -> (..., 3 * bands − 14).
    """
    return np.concatenate(
        [
            np.abs(2 * spectrum[..., k:-k] - spectrum[..., : -2 * k] - spectrum[..., 2 * k :])
            for k in _RIPPLE_SPACINGS
        ],
        axis=-1,
    )


def log_covariance(values: np.ndarray) -> np.ndarray:
    """The upper triangle of logm(cov + 0.001 I), under which plain distance compares covariances.

    (..., frames, n) -> (..., n (n + 1) / 2).
    """
    centered = values - values.mean(_TIME, np.float64, keepdims=True)
    spreads, directions = np.linalg.eigh(centered.mT @ centered / (values.shape[_TIME] - 1))
    logarithm = (directions * np.log(spreads.clip(min=0) + _FLOOR)[..., None, :]) @ directions.mT
    return logarithm[..., *np.triu_indices(values.shape[-1])]


def persistence(spectrum: np.ndarray) -> np.ndarray:
    """mean |s[t + lag] − s[t]| / (std s + 0.001) at 8 lags, averaged over every 6 bands.

    (..., frames, bands) -> (..., 8 * (bands // 6)), lag by lag.
    """
    lags = [min(lag, spectrum.shape[_TIME] - 1) for lag in _LAGS]
    moves = [np.abs(spectrum[..., lag:, :] - spectrum[..., :-lag, :]).mean(_TIME) for lag in lags]
    relative = np.stack(moves, _TIME) / (spectrum.std(_TIME, keepdims=True) + _FLOOR)
    return _pooled(relative, 6).reshape(*spectrum.shape[:_TIME], -1)


def _families(frames: np.ndarray, layout: Layout) -> list[np.ndarray]:
    if frames.shape[_TIME] == 1:
        frames = frames.repeat(2, _TIME)
    steps = np.diff(frames, axis=_TIME)
    moments = [frames.mean(_TIME), frames.std(_TIME), np.abs(steps).mean(_TIME)]
    if not layout.bands:
        return moments
    bands = slice(layout.bands.start, layout.bands.stop)
    spectrum = frames[..., bands]
    return [
        *(part for moment in moments for part in np.split(moment, [bands.stop], -1)),
        ripple(spectrum).mean(_TIME),
        ripple(steps[..., bands]).mean(_TIME),
        log_covariance(_pooled(spectrum, 3)),
        persistence(spectrum),
    ]


def _pooled(values: np.ndarray, size: int) -> np.ndarray:
    whole = values.shape[-1] // size * size
    return np.mean([values[..., start:whole:size] for start in range(size)], 0)
