"""Texture: statistics of scattering over time and along log-frequency, for a run of frames.

A mean and a deviation say what sounds are there. The rest says how they are arranged: how fast
they change, whether the spectrum has partials or is smooth, and which bands move together.
"""

import numpy as np

_RIPPLE_SPACINGS = (1, 2, 4)  # in bands; at 8 an octave, from single partials to formants
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16)  # in frames
_FLOOR = 1e-3


def texture(frames: np.ndarray, bands: int) -> np.ndarray:
    """(frames, width) -> one vector. Columns 1 to `bands` must be order 1, by frequency."""
    return np.concatenate(_families(frames, bands), dtype=np.float32)


def emphasis(width: int, bands: int) -> np.ndarray:
    """Each entry's weight in a distance, so that a family does not count by its size alone."""
    sizes = [len(family) for family in _families(np.zeros((2, width), np.float32), bands)]
    return np.repeat([size**-0.5 for size in sizes], sizes).astype(np.float32)


def _families(frames: np.ndarray, bands: int) -> list[np.ndarray]:
    if len(frames) == 1:
        frames = frames.repeat(2, 0)
    steps = np.diff(frames, axis=0)
    first_order = slice(1, 1 + bands)
    spectrum = frames[:, first_order]
    moments = [frames.mean(0), frames.std(0), np.abs(steps).mean(0)]
    return [
        *(part for moment in moments for part in np.split(moment, [1 + bands])),
        _ripple(spectrum).mean(0),
        _ripple(steps[:, first_order]).mean(0),
        _log_covariance(_pooled(spectrum, 3)),
        _persistence(spectrum),
    ]


def _ripple(spectrum: np.ndarray) -> np.ndarray:
    """Scattering along frequency: the modulus of second differences at three spacings."""
    return np.concatenate(
        [
            np.abs(2 * spectrum[:, k:-k] - spectrum[:, : -2 * k] - spectrum[:, 2 * k :])
            for k in _RIPPLE_SPACINGS
        ],
        axis=1,
    )


def _log_covariance(values: np.ndarray) -> np.ndarray:
    """The matrix logarithm, under which covariances can be compared by plain distance."""
    spreads, directions = np.linalg.eigh(np.cov(values.T))
    logarithm = (directions * np.log(spreads.clip(min=0) + _FLOOR)) @ directions.T
    return logarithm[np.triu_indices(len(logarithm))]


def _persistence(spectrum: np.ndarray) -> np.ndarray:
    """How far each band has moved after each lag, against its overall spread."""
    lags = [min(lag, len(spectrum) - 1) for lag in _LAGS]
    moves = np.stack([np.abs(spectrum[lag:] - spectrum[:-lag]).mean(0) for lag in lags])
    return _pooled(moves / (spectrum.std(0) + _FLOOR), 6).ravel()


def _pooled(values: np.ndarray, size: int) -> np.ndarray:
    whole = values.shape[1] // size
    return values[:, : whole * size].reshape(len(values), whole, size).mean(2)
