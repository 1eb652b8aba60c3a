"""What a pretrained encoder hears: windows of music, each alone and at one level.

An encoder adds position codes to its input, and attends to all of it, padding included. Equal
windows give every frame the same codes and no padding, wherever it lies in however long a track.
"""

import numpy as np

_LEVEL = 0.1  # root mean square: -20 dB of full scale
_LEAST_LEVEL = 1e-9
_BLOCKS_PER_SECOND = 20
_SILENCE_DB = 50  # under the loudest block
_PAUSE_DB = 35  # under the upper quartile of the others
_SHORTEST_PAUSE = 5  # blocks; a shorter one is part of the rhythm


def window_starts(samples: int, length: int) -> np.ndarray:
    """One every `length` samples. The last is moved back to end with the audio."""
    return np.minimum(np.arange(0, samples, length), max(0, samples - length))


def window_at(waveform: np.ndarray, start: int, length: int) -> np.ndarray:
    """With mean 0 and at one level. Audio shorter than a window is repeated."""
    window = np.resize(waveform[start : start + length], length)
    window -= window.mean()
    window *= _LEVEL / max(window.std(), _LEAST_LEVEL)
    return window


def without_pauses(waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """Each pause is replaced by the music before it, or at the start by the music after it.

    Cutting it out would part frames from their times, and make a track's excerpts unequal.
    """
    pauses = _pauses(waveform, sample_rate // _BLOCKS_PER_SECOND)
    if not len(pauses):
        return waveform
    music = np.concatenate(np.split(waveform, pauses.ravel())[::2])
    if not len(music):
        return waveform
    filled, removed = waveform.copy(), 0
    for start, end in pauses.tolist():
        first = max(0, start - removed - (end - start))
        filled[start:end] = np.resize(music[first : first + end - start], end - start)
        removed += end - start
    return filled


def _pauses(waveform: np.ndarray, block: int) -> np.ndarray:
    """(pauses, 2): where each starts and ends, in samples."""
    blocks = waveform[: len(waveform) // block * block].reshape(-1, block)
    power = np.einsum("ij,ij->i", blocks, blocks) / block - blocks.mean(1) ** 2
    sounding = power[power > power.max(initial=0) * 10 ** (-_SILENCE_DB / 10)]
    if not len(sounding):
        return np.empty((0, 2), int)
    is_quiet = power < np.quantile(sounding, 0.75) * 10 ** (-_PAUSE_DB / 10)
    runs = np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2)
    pauses = runs[runs[:, 1] - runs[:, 0] >= _SHORTEST_PAUSE] * block
    return np.where(pauses == blocks.size, len(waveform), pauses)
