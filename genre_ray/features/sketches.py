"""Sketches: a few bits a second by which a recording is known again (evaluation/copies.py).

The bits are Haitsma and Kalker's ("A Highly Robust Audio Fingerprinting System", 2002), taken
from stored frames. Encoders keep sketches, so a change to these numbers is a change of format.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from genre_ray.corpus import SAMPLE_RATE

BITS = 48

# Audio at 8 kHz, and the poorest MP3s, still hold this range.
_LOWEST_HZ, _HIGHEST_HZ = 56, 3800
_SHORTEST_STEP_SECONDS = 4096 / SAMPLE_RATE
_SMOOTHING_STEPS = 1.5  # wide enough that a cut between two frames changes few bits
_SPAN_STEPS = 4
_RANGE = 6.0  # 52 dB: further under a frame's strongest band lie leakage and a codec's gaps
_LEAST_CHANGE = 0.01  # 0.09 dB
_ROUNDING = 1e-4
_LEAST_MAGNITUDE = 1e-6
_USUAL_SPREAD = 0.2


def sketch(levels: np.ndarray, frame_seconds: float) -> np.ndarray:
    """One excerpt's band levels, (frames, bands) in natural logs, as bits: (steps, 6) uint8.

    A step is half a frame, or 0.186 s if that is longer, so 30 s take under 1 kB. With L the levels
    pooled into 49 bands and smoothed in time, bit b of step t says whether

        (L[t + 4, b + 1] - L[t + 4, b]) - (L[t, b + 1] - L[t, b]) > 0,

    which gain, a fade and a fixed equaliser leave alone. Where few bands change, as in silence or a
    steady tone, the step is blank: all its bits are 0. Under about a second gives no steps.
    """
    step_frames = max(0.5, _SHORTEST_STEP_SECONDS / frame_seconds)
    relative = np.maximum(levels - levels.max(axis=1, keepdims=True), -_RANGE)
    slopes = _smoothed(relative @ _band_slopes(levels.shape[1]), step_frames)
    changes = slopes[_SPAN_STEPS:] - slopes[:-_SPAN_STEPS]
    is_moving = np.count_nonzero(np.abs(changes) > _LEAST_CHANGE, axis=1) >= BITS // 3
    return np.packbits((changes > _ROUNDING) & is_moving[:, None], axis=1)


def scattering_levels(frames: np.ndarray, centers_hz: Sequence[float], *, log: bool) -> np.ndarray:
    """For our scattering and kymatio's. `centers_hz` are of the first order: columns 1 onwards."""
    centers = np.asarray(centers_hz)
    bands = frames[:, 1 + np.flatnonzero((centers > _LOWEST_HZ) & (centers < _HIGHEST_HZ))]
    return bands if log else np.log(np.abs(bands) + _LEAST_MAGNITUDE)


def spectrum_levels(frames: np.ndarray) -> np.ndarray:
    """Magnitudes from 0 Hz to half the sample rate, summed into bands that widen with pitch."""
    bin_hz = SAMPLE_RATE / 2 / (frames.shape[1] - 1)
    edges = np.unique(np.geomspace(_LOWEST_HZ, _HIGHEST_HZ, 64) // bin_hz).astype(int)
    return np.log(np.add.reduceat(frames[:, : edges[-1]], edges[:-1], axis=1) + _LEAST_MAGNITUDE)


def mfcc_levels(frames: np.ndarray) -> np.ndarray:
    """The 20 MFCCs turned back into the lowest 88 of their 128 mel bands, from decibels."""
    cosines = np.cos(np.pi / 128 * np.outer(np.arange(1, 20), np.arange(88) + 0.5))
    return frames[:, 1:20] @ cosines * (math.sqrt(2 / 128) * math.log(10) / 20)


def generic_levels(frames: np.ndarray) -> np.ndarray:
    """Frames of unknown meaning, each column scaled to vary about as much as a level does."""
    spreads = frames.std(axis=0, dtype=np.float64)
    centered = frames - frames.mean(axis=0, dtype=np.float64)
    return _USUAL_SPREAD * centered / np.where(spreads > 0, spreads, 1)


@lru_cache(maxsize=8)
def _band_slopes(bands: int) -> np.ndarray:
    """(bands, 48): pools or interpolates into 49 bands, and takes each from the next."""
    centers = np.linspace(0, bands - 1, BITS + 1)
    distances = np.abs(np.arange(bands)[:, None] - centers)
    weights = np.maximum(0, 1 - distances / max(1, centers[1]))
    return np.diff(weights / weights.sum(axis=0), axis=1).astype(np.float32)


def _smoothed(values: np.ndarray, step_frames: float) -> np.ndarray:
    """Gaussian means of (frames, columns), one every `step_frames` frames."""
    times = np.arange(math.floor((len(values) - 1) / step_frames) + 1) * step_frames
    spread = _SMOOTHING_STEPS * step_frames
    reach = math.ceil(3 * spread)
    taps = times.astype(int) + np.arange(-reach, reach + 1)[:, None]
    weights = np.exp(-0.5 * ((taps - times) / spread) ** 2) * ((taps >= 0) & (taps < len(values)))
    weights = (weights / weights.sum(axis=0)).astype(values.dtype)
    means = np.zeros((len(times), values.shape[1]), values.dtype)
    for tap, weight in zip(taps, weights, strict=True):
        means += weight[:, None] * values.take(tap, axis=0, mode="clip")
    return means
