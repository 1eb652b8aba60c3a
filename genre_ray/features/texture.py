"""Texture: statistics of scattering over time and along log-frequency, for a run of frames.

A mean and a deviation say what sounds are there. The rest says how they are arranged: how fast
they change, whether the spectrum has partials or is smooth, and which bands move together.
"""

import numpy as np

_RIPPLE_SPACINGS = (1, 2, 4)  # in bands; at 8 an octave, from single partials to formants
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16)  # in frames
_FLOOR = 1e-3
_TIME = -2  # the axis


def texture(frames: np.ndarray, bands: int) -> np.ndarray:
    """(..., frames, width) -> (..., entries). Columns 1 to `bands` are order 1, by frequency."""
    return np.concatenate(_families(frames, bands), -1, dtype=np.float32)


def emphasis(width: int, bands: int) -> np.ndarray:
    """Each entry's weight in a distance, so that a family does not count by its size alone."""
    sizes = [len(family) for family in _families(np.zeros((2, width), np.float32), bands)]
    return np.repeat([size**-0.5 for size in sizes], sizes).astype(np.float32)


def _families(frames: np.ndarray, bands: int) -> list[np.ndarray]:
    if frames.shape[_TIME] == 1:
        frames = frames.repeat(2, _TIME)
    steps = np.diff(frames, axis=_TIME)
    first_order = slice(1, 1 + bands)
    spectrum = frames[..., first_order]
    moments = [frames.mean(_TIME), frames.std(_TIME), np.abs(steps).mean(_TIME)]
    return [
        *(part for moment in moments for part in np.split(moment, [1 + bands], -1)),
        _ripple(spectrum).mean(_TIME),
        _ripple(steps[..., first_order]).mean(_TIME),
        _log_covariance(_pooled(spectrum, 3)),
        _persistence(spectrum),
    ]


def _ripple(spectrum: np.ndarray) -> np.ndarray:
    """Scattering along frequency: the modulus of second differences at three spacings."""
    return np.concatenate(
        [
            np.abs(2 * spectrum[..., k:-k] - spectrum[..., : -2 * k] - spectrum[..., 2 * k :])
            for k in _RIPPLE_SPACINGS
        ],
        axis=-1,
    )


def _log_covariance(values: np.ndarray) -> np.ndarray:
    """The matrix logarithm, under which covariances can be compared by plain distance."""
    centered = values - values.mean(_TIME, np.float64, keepdims=True)
    spreads, directions = np.linalg.eigh(centered.mT @ centered / (values.shape[_TIME] - 1))
    logarithm = (directions * np.log(spreads.clip(min=0) + _FLOOR)[..., None, :]) @ directions.mT
    return logarithm[..., *np.triu_indices(values.shape[-1])]


def _persistence(spectrum: np.ndarray) -> np.ndarray:
    """How far each band has moved after each lag, against its overall spread."""
    lags = [min(lag, spectrum.shape[_TIME] - 1) for lag in _LAGS]
    moves = [np.abs(spectrum[..., lag:, :] - spectrum[..., :-lag, :]).mean(_TIME) for lag in lags]
    relative = np.stack(moves, _TIME) / (spectrum.std(_TIME, keepdims=True) + _FLOOR)
    return _pooled(relative, 6).reshape(*spectrum.shape[:_TIME], -1)


def _pooled(values: np.ndarray, size: int) -> np.ndarray:
    whole = values.shape[-1] // size * size
    return np.mean([values[..., start:whole:size] for start in range(size)], 0)
