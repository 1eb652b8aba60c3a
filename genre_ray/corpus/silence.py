"""Telling sound from silence, and finding where a track has sound."""

import numpy as np

_SILENCE = 1e-4  # -80 dB of full scale: above 16-bit dither, far below any music
_BLOCKS_PER_SECOND = 10


def peak(waveform: np.ndarray) -> float:
    return float(np.maximum(waveform.max(), -waveform.min()))


def is_silent(waveform: np.ndarray) -> bool:
    return peak(waveform) < _SILENCE


def audible_share(waveform: np.ndarray, sample_rate: int) -> float:
    """The share of its tenths of a second that are not silent."""
    return float(_audible_blocks(waveform, sample_rate).mean())


def is_mostly_silent(waveform: np.ndarray, sample_rate: int) -> bool:
    # For most music, one sample of each block settles it.
    is_heard = np.abs(waveform[:: sample_rate // _BLOCKS_PER_SECOND]) >= _SILENCE
    return bool(is_heard.mean() < 0.5 and audible_share(waveform, sample_rate) < 0.5)


def most_audible(waveform: np.ndarray, sample_rate: int, length: int, near: int) -> int:
    """The start of the `length` samples with the least silence; of equals, the one `near`est."""
    block = sample_rate // _BLOCKS_PER_SECOND
    totals = np.cumsum(np.append(0, _audible_blocks(waveform, sample_rate)))
    span = min(max(1, length // block), len(totals) - 1)
    audible = totals[span:] - totals[:-span]
    starts = np.minimum(np.flatnonzero(audible == audible.max()) * block, len(waveform) - length)
    return int(starts[np.abs(starts - near).argmin()])


def _audible_blocks(waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    starts = np.arange(0, len(waveform), sample_rate // _BLOCKS_PER_SECOND)
    highest, lowest = np.maximum.reduceat(waveform, starts), np.minimum.reduceat(waveform, starts)
    return ~(np.maximum(highest, -lowest) < _SILENCE)
