"""Decoding: any supported file, or an excerpt of it, to mono float32."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE, silence
from genre_ray.corpus.containers import containers, raise_if_out_of_memory
from genre_ray.corpus.metadata import metadata_of
from genre_ray.corpus.mixing import MAX_SECONDS, RATES, Mixer
from genre_ray.corpus.packets import FrameReader
from genre_ray.errors import ArchivedError, BadTrackError, GenreRayError
from genre_ray.storage.base import with_retries

_USUAL_BYTES_PER_SECOND = 42_000  # 320 kbit/s and a cover, so that one request serves any MP3


class Excerpt(NamedTuple):
    uri: str
    offset: float
    duration: float | None  # None runs to the end
    sample_rate: int = SAMPLE_RATE
    avoids_silence: bool = False  # if it is mostly silent, a part with sound is taken instead
    longest: float = math.inf  # seconds; a longer file is refused, however little is asked for

    def open(self) -> BinaryIO:
        seconds = self.offset + (self.duration or MAX_SECONDS)
        return storage.open_file(self.uri, ahead=round(seconds * _USUAL_BYTES_PER_SECOND))


class Audio(NamedTuple):
    waveform: np.ndarray
    start_seconds: float
    warnings: list[str]
    metadata: dict[str, str]  # whichever of artist, album, title and genre the file states
    stated_seconds: float  # the file's length by its header, which can be a guess, or 0
    properties: dict[str, Any]  # the file's sample_rate, codec, bit_rate and seconds


def load_audio(
    uri: storage.Uri,
    *,
    offset: float = 0,
    duration: float | None = None,
    sample_rate: int = SAMPLE_RATE,
) -> np.ndarray:
    """Decode a file, or `duration` seconds of it from `offset`, to mono float32 at `sample_rate`.

    An excerpt that would run past the end is moved earlier.

    >>> load_audio("song.mp3", offset=30, duration=30).shape
    (661500,)
    """
    if sample_rate not in RATES:
        raise GenreRayError(
            f"sample_rate is {sample_rate}: use a whole number of Hz, {RATES[0]:,} to {RATES[-1]:,}"
        )
    if not (0 <= offset < math.inf and 0 <= (duration or 0) < math.inf):
        raise GenreRayError(f"offset is {offset} and duration {duration}: use seconds, 0 or more")
    excerpt = Excerpt(storage.absolute(uri), offset, duration, int(sample_rate))
    try:
        return with_retries(lambda: decode(excerpt)).waveform
    except BadTrackError as error:
        raise GenreRayError(f"{uri} is {error}") from None


def decode(excerpt: Excerpt, opener: Callable[[Excerpt], BinaryIO] = Excerpt.open) -> Audio:
    """As `load_audio`, but raises BadTrackError, and leaves the machine's faults to the caller."""
    try:
        with opener(excerpt) as file:
            if not file.read(1):
                raise BadTrackError("empty", "the file has no bytes")
            audio = _decode(file, excerpt)
            return _with_sound(file, excerpt, audio) if excerpt.avoids_silence else audio
    except av.FFmpegError as error:  # the file's own errors reach here as Python's
        raise_if_out_of_memory(error)
        raise BadTrackError(
            "unreadable", f"not audio in a format that genre-ray reads: {error.strerror}"
        ) from None
    except FileNotFoundError, IsADirectoryError, NotADirectoryError:
        raise BadTrackError("missing", "no such file") from None
    except ArchivedError as error:
        raise BadTrackError("archived", str(error.strerror)) from None
    except PermissionError:
        raise BadTrackError("denied", "no permission to read the file") from None


def _with_sound(file: BinaryIO, excerpt: Excerpt, audio: Audio) -> Audio:
    """`audio`, unless another part of the file has over twice as much sound."""
    rate, length = excerpt.sample_rate, len(audio.waveform)
    is_whole_file = length < round((excerpt.duration or 0) * rate)
    if not length or is_whole_file or not silence.is_mostly_silent(audio.waveform, rate):
        return audio
    whole = _decode(file, excerpt._replace(offset=0, duration=MAX_SECONDS - 1))
    start = silence.most_audible(whole.waveform, rate, length, round(audio.start_seconds * rate))
    waveform = whole.waveform[start : start + length]
    if silence.audible_share(waveform, rate) <= 2 * silence.audible_share(audio.waveform, rate):
        return audio
    moved = f"moved: mostly silent at {audio.start_seconds:.1f} s, so taken at {start / rate:.1f} s"
    return whole._replace(
        waveform=waveform, start_seconds=start / rate, warnings=[moved, *whole.warnings]
    )


def _decode(file: BinaryIO, excerpt: Excerpt) -> Audio:
    for may_skip in (True, False):
        mixer = Mixer(excerpt.sample_rate, aligns_polarity=False)
        if not (audio := _read(file, excerpt, mixer, may_skip=may_skip)):
            continue
        if mixer.has_cancelled:
            mixer = Mixer(excerpt.sample_rate, aligns_polarity=True)
            audio = _read(file, excerpt, mixer, may_skip=may_skip) or audio
            audio.warnings.append("out of phase: a channel was inverted, or the mix would cancel")
        return audio
    raise BadTrackError("empty", "no audio could be decoded")


def _read(file: BinaryIO, excerpt: Excerpt, mixer: Mixer, *, may_skip: bool) -> Audio | None:
    """None if nothing decodes, or if skipping ahead by the header's length went too far."""
    offset, duration, rate = excerpt.offset, excerpt.duration, excerpt.sample_rate
    with closing(containers(file)) as links:
        reader = FrameReader(links)
        metadata, stated = metadata_of(reader.container, file), reader.stated_seconds
        encoding = reader.encoding()
        likely = min(offset, stated - (duration or 0))
        # A whole second is a whole sample at both rates, which keeps the resampler in phase.
        first_second = max(0, math.floor(likely - 0.1)) if may_skip else 0
        last_second = math.inf if duration is None else offset + duration + 0.1
        if reader.container.duration_estimation_method != "bitrate":  # or it is a guess
            _check_length(stated, excerpt)
        waveform = mixer.waveform(reader, first_second, min(last_second, excerpt.longest + 1))

    skipped = first_second * rate
    end = skipped + len(waveform)
    _check_length(end / rate, excerpt)
    start, length = min(round(offset * rate), end), end
    if duration is not None:
        length = round(duration * rate)
        start = max(0, min(start, end - length))
    if not len(waveform) or (skipped and start < skipped + rate // 20):
        return None
    warnings = []
    if reader.is_length_certain and end / rate < min(last_second, stated) - 1:
        warnings.append(f"truncated: ends at {end / rate:.1f} s of a stated {stated:.1f} s")
    elif reader.damaged_packets:
        warnings.append(f"damaged: {reader.damaged_packets} packets were skipped")
    has_ended = end / rate < last_second - 0.05
    properties = encoding | {"seconds": end / rate if has_ended else stated or None}
    waveform = waveform[start - skipped :][:length]
    return Audio(waveform, start / rate, warnings, metadata, stated, properties)


def _check_length(seconds: float, excerpt: Excerpt) -> None:
    if seconds > excerpt.longest:
        raise BadTrackError("too_long", f"it lasts over {excerpt.longest / 60:g} minutes")
