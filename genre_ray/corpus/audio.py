"""Decoding: any supported file to mono float32 at 22,050 Hz."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import BinaryIO, NamedTuple

import av
import numpy as np
import soxr

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.errors import BadTrackError, GenreRayError
from genre_ray.storage.base import patiently

MAX_SECONDS = 6 * 3600

# Playlists, concat scripts and the like are left out, so a file can never name another.
_CONTAINERS = "mp3,wav,w64,flac,ogg,mov,aiff,au,aac,caf,wv,ape,asf,matroska"
_NO_FOLLOWING = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
# Here a seek gives the very samples of a whole decode. AAC and Opus decoders carry state, and
# other containers round their timestamps, so those are decoded from the start.
_EXACT_SEEK = {"mp3", "flac", "aiff", "au"}
# An MP3 frame borrows bits from earlier ones: up to 0.3 s of them, or 1.5 s below 32 kHz.
_RUN_UP_SECONDS = 0.5
_LOW_RATE_RUN_UP_SECONDS = 2
_PIECE_SAMPLES = 1 << 15
_USUAL_BYTES_PER_SECOND = 32_000  # 256 kbit/s
_PLACEHOLDERS = {"", "unknown", "unknown artist", "unknown album", "various artists"}


class Excerpt(NamedTuple):
    uri: str
    offset: float
    duration: float | None  # None runs to the end

    def open(self) -> BinaryIO:
        seconds = self.offset + (self.duration or MAX_SECONDS)
        return storage.open_file(self.uri, ahead=round(seconds * _USUAL_BYTES_PER_SECOND))


class Audio(NamedTuple):
    waveform: np.ndarray
    start_seconds: float
    warning: str | None
    tags: dict[str, str]  # whichever of artist, album, title and genre the file states


def load_audio(uri: storage.Uri, *, offset: float = 0, duration: float | None = None) -> np.ndarray:
    """Decode a file, or `duration` seconds of it from `offset`, to mono float32 at 22,050 Hz.

    An excerpt that would run past the end is moved earlier.

    >>> load_audio("song.mp3", offset=30, duration=30).shape
    (661500,)
    """
    excerpt = Excerpt(storage.absolute(uri), offset, duration)
    try:
        return patiently(lambda: decode(excerpt)).waveform
    except BadTrackError as error:
        raise GenreRayError(f"{uri} is {error}") from None


def decode(excerpt: Excerpt, opener: Callable[[Excerpt], BinaryIO] = Excerpt.open) -> Audio:
    """As `load_audio`, but raises BadTrackError, and leaves storage faults to the caller."""
    _, offset, duration = excerpt
    try:
        with opener(excerpt) as file:
            if not file.read(1):
                raise BadTrackError("empty", "the file has no bytes")
            audio = _excerpt(file, offset, duration, may_skip=True)
            audio = audio or _excerpt(file, offset, duration, may_skip=False)
    except av.FFmpegError as error:
        raise BadTrackError(
            "unreadable", f"not audio that FFmpeg reads: {error.strerror}"
        ) from None
    except (FileNotFoundError, IsADirectoryError):
        raise BadTrackError("missing", "no such file") from None
    except PermissionError:
        raise BadTrackError("denied", "no permission to read the file") from None
    if audio is None:
        raise BadTrackError("empty", "no audio could be decoded")
    return audio


def _excerpt(
    file: BinaryIO, offset: float, duration: float | None, *, may_skip: bool
) -> Audio | None:
    """None if nothing decodes, or if skipping ahead by the header's length went too far."""
    with _open(file) as container:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise BadTrackError("unreadable", "the file has no audio stream")
        reader, tags = _Reader(container), _tags(container)
        likely = offset if duration is None else min(offset, reader.declared_seconds - duration)
        # A whole second is a whole sample at both rates, which keeps the resampler in phase.
        first_second = max(0, math.floor(likely - 0.1)) if may_skip else 0
        last_second = math.inf if duration is None else offset + duration + 0.1
        waveform = reader.resampled(first_second, last_second)

    skipped = first_second * SAMPLE_RATE
    end = skipped + len(waveform)
    start, length = round(offset * SAMPLE_RATE), end
    if duration is not None:
        length = round(duration * SAMPLE_RATE)
        start = max(0, min(start, end - length))
    if not len(waveform) or (skipped and start < skipped + SAMPLE_RATE // 20):
        return None
    seconds = end / SAMPLE_RATE
    warning = None
    if seconds < min(last_second, reader.declared_seconds) - 1:
        warning = f"truncated: ends at {seconds:.1f} s of a stated {reader.declared_seconds:.1f} s"
    elif reader.damaged_packets:
        warning = f"damaged: {reader.damaged_packets} packets were skipped"
    return Audio(waveform[start - skipped :][:length], start / SAMPLE_RATE, warning, tags)


def read_tags(uri: str) -> dict[str, str]:
    """A file's tags, without decoding it. A bad file has none; `extract` reports it."""
    try:
        with storage.open_file(uri) as file, _open(file) as container:
            return _tags(container)
    except (av.FFmpegError, OSError):
        return {}


def _open(file: BinaryIO) -> av.container.InputContainer:
    return av.open(_Nameless(file), "r", container_options=_NO_FOLLOWING)


def _tags(container: av.container.InputContainer) -> dict[str, str]:
    holders = [container.metadata, *(stream.metadata for stream in container.streams.audio)]
    found = {key.lower(): _as_text(value) for tags in holders for key, value in tags.items()}
    return {
        name: found[name]
        for name in ("artist", "album", "title", "genre")
        if found.get(name, "").lower() not in _PLACEHOLDERS
    }


def _as_text(value: str) -> str:
    """PyAV escapes bytes that are not UTF-8. ID3v1, RIFF and AIFF hold Latin-1 or Windows-1252."""
    content = value.encode(errors="surrogateescape")
    try:
        return content.decode().strip()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace").strip()


class _Nameless:
    """Hides a file's name, so that FFmpeg goes by content and not by a wrong extension."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self.read, self.tell, self._file = file.read, file.tell, file

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):  # a damaged header asked for a place before the start
            return -1


class _Reader:
    def __init__(self, container: av.container.InputContainer) -> None:
        self._container = container
        self._stream = container.streams.audio[0]
        self.declared_seconds = (container.duration or 0) / av.time_base
        self.damaged_packets = 0
        self._landed_at = 0.0  # the time of the first frame that was decoded

    def resampled(self, first_second: int, last_second: float) -> np.ndarray:
        """The mono signal between two times, or as much of it as there is."""
        parts = []
        kept = 0
        position = None  # in seconds
        pieces = _pieces(self._frames(self._seek_second(first_second), last_second))
        # Joined files can change their rate or channels midway.
        for (rate, *_), run in groupby(pieces, _sample_layout):
            resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
            for mono in _mixed_down(run):
                if position is None:
                    position = self._landed_at
                    if position > first_second:
                        return np.empty(0, np.float32)
                unwanted = max(0, round((first_second - position) * rate))
                position += len(mono) / rate
                parts.append(resampler.resample_chunk(mono[unwanted:]))
                kept += len(parts[-1])
                if kept > MAX_SECONDS * SAMPLE_RATE:
                    raise BadTrackError("too_long", "over 6 hours at once; take excerpts")
            parts.append(resampler.resample_chunk(np.empty(0, np.float32), last=True))
        return np.concatenate(parts) if parts else np.empty(0, np.float32)

    def _seek_second(self, first_second: int) -> float:
        """Where decoding must start, to give the samples of a whole decode from `first_second`."""
        container, codec = self._container.format.name, self._stream.codec_context
        is_pcm = container in ("wav", "w64") and codec.name.startswith("pcm_")
        if first_second <= _LOW_RATE_RUN_UP_SECONDS or not (container in _EXACT_SEEK or is_pcm):
            return 0
        is_low = codec.sample_rate < 32000
        return first_second - (_LOW_RATE_RUN_UP_SECONDS if is_low else _RUN_UP_SECONDS)

    def _origin(self) -> float:
        return float((self._stream.start_time or 0) * (self._stream.time_base or 0))

    def _frames(self, seek_second: float, last_second: float) -> Iterator[av.AudioFrame]:
        if seek_second:
            try:
                self._container.seek(round(seek_second * av.time_base))
            except av.FFmpegError:  # the file is shorter than its header says
                return
        elapsed = None
        try:
            for packet in self._container.demux(self._stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    self.damaged_packets += 1
                    continue
                for frame in frames:
                    assert isinstance(frame, av.AudioFrame)
                    if elapsed is None:
                        if seek_second:
                            self._landed_at = (frame.time or 0) - self._origin()
                        elapsed = self._landed_at
                    yield frame
                    elapsed += frame.samples / frame.sample_rate
                    if elapsed > last_second:
                        return
        except (av.InvalidDataError, av.EOFError):  # the rest of the container is damaged
            self.damaged_packets += 1


def _sample_layout(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name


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


def _mixed_down(pieces: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
    """The mean of the channels of pieces that share a sample layout."""
    to_float = av.AudioResampler(format="flt")
    for piece in pieces:
        # Most lossy codecs give float planes, but PyAV cannot count eight or more of them.
        if piece.format.name == "fltp" and piece.layout.nb_channels < 8:
            yield _mean(piece.to_ndarray())
        else:
            for floats in to_float.resample(piece):
                yield _mean(floats.to_ndarray().reshape(floats.samples, -1).T)


def _mean(channels: np.ndarray) -> np.ndarray:
    return sum(channels[1:], channels[0]) / np.float32(len(channels))
