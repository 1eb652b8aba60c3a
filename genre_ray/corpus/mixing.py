"""Decoded frames of any layout to one channel at one sample rate."""

from collections.abc import Iterator
from itertools import groupby

import av
import numpy as np
import soxr

from genre_ray.corpus.packets import FrameReader
from genre_ray.errors import BadTrackError

MAX_SECONDS = 6 * 3600
RATES = range(1_000, 6_144_001)  # up to that of DSD1024, once decoded

_PIECE_SAMPLES = 1 << 15
_MOST_CHANNELS = 64  # FFmpeg converts no more
_CANCELLED = 0.05  # for two equally loud channels, a correlation of -0.95
_POWER_STRIDE = 31  # one sample in so many is enough to compare powers


class Mixer:
    """Averages channels. With `aligns_polarity`, those that oppose the rest are inverted first."""

    def __init__(self, sample_rate: int, *, aligns_polarity: bool) -> None:
        self._sample_rate, self._aligns_polarity = sample_rate, aligns_polarity
        self._power_of_sum = self._sum_of_powers = 0.0

    @property
    def has_cancelled(self) -> bool:
        """Whether |Σ c|² < 0.05 Σ |c|² over the channels c. For unrelated ones the ratio is 1."""
        return self._power_of_sum < _CANCELLED * self._sum_of_powers

    def waveform(self, reader: FrameReader, first_second: int, last_second: float) -> np.ndarray:
        """The mono signal between two times, or as much of it as there is."""
        parts = []
        kept = 0
        decoded_seconds = 0.0
        # Joined files can change their rate or channels midway.
        for (rate, *_), run in groupby(_pieces(reader.frames(first_second, last_second)), _layout):
            if decoded_seconds and reader.landed_at + decoded_seconds < first_second:
                break  # only a resampler that starts at the change has a whole decode's phase
            resampler = soxr.ResampleStream(rate, self._sample_rate, 1)
            for channels in _as_floats(run):
                unwanted = round((first_second - reader.landed_at - decoded_seconds) * rate)
                decoded_seconds += channels.shape[1] / rate
                if unwanted >= channels.shape[1]:
                    continue
                parts.append(resampler.resample_chunk(self._mono(channels[:, max(0, unwanted) :])))
                kept += len(parts[-1])
                if kept > MAX_SECONDS * self._sample_rate:
                    raise BadTrackError("too_long", "over 6 hours at once; take excerpts")
            parts.append(resampler.resample_chunk(np.empty(0, np.float32), last=True))
        return np.concatenate(parts) if parts else np.empty(0, np.float32)

    def _mono(self, channels: np.ndarray) -> np.ndarray:
        """(channels, samples) to (samples,)."""
        if len(channels) == 1:
            return channels[0]
        if self._aligns_polarity:
            products = channels @ channels.T
            signs = np.copysign(np.float32(1), products[products.diagonal().argmax()])
            channels = channels * (signs * signs[0])[:, None]
        mono = sum(channels[1:], channels[0]) / np.float32(len(channels))
        some, their_mean = channels[:, ::_POWER_STRIDE], mono[::_POWER_STRIDE]
        self._sum_of_powers += float(np.einsum("cs,cs", some, some))
        self._power_of_sum += float(np.einsum("s,s", their_mean, their_mean)) * len(channels) ** 2
        return mono


def _layout(frame: av.AudioFrame) -> tuple[int, str, str]:
    rate, channels = frame.sample_rate, frame.layout.nb_channels
    if rate not in RATES or not 0 < channels <= _MOST_CHANNELS:
        raise BadTrackError("unreadable", f"its header states {channels} channels at {rate} Hz")
    return rate, frame.format.name, frame.layout.name


def _pieces(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """The same samples in far longer frames, so that later steps are taken less often."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError:  # another sample layout
            yield from filter(None, [queue.read()])
            queue = av.AudioFifo()
            queue.write(frame)
        if queue.samples >= _PIECE_SAMPLES and (piece := queue.read()):
            yield piece
    yield from filter(None, [queue.read()])


def _as_floats(pieces: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Pieces that share a sample layout, each as float32 (channels, samples)."""
    to_float = av.AudioResampler(format="flt")
    for piece in pieces:
        if piece.format.name == "fltp":  # as most lossy codecs give
            yield piece.to_ndarray()
        else:
            for floats in to_float.resample(piece):
                yield floats.to_ndarray().reshape(floats.samples, -1).T
