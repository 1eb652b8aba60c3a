"""One track, from its file to its frames and the record of what became of it."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from genre_ray import storage
from genre_ray.corpus.audio import Audio, Excerpt
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import LOOK_AHEAD, Decoder
from genre_ray.corpus.silence import audible_share, most_audible, peak
from genre_ray.corpus.silence import is_silent as is_silent
from genre_ray.errors import BadTrackError, GenreRayError
from genre_ray.features.settings import Extraction
from genre_ray.fingerprints import fingerprint
from genre_ray.storage.base import FileInfo

REVISION = 2
"""Of decoding and its outcomes. When they change, raise it and update `stored.is_current`."""

_MIN_SECONDS = 0.1
_ABSURD = 1e10  # float files are sometimes scaled as integers, which reach 2e9


class Request(NamedTuple):
    """Everything that a track's frames depend on, besides the settings."""

    id: str
    location: str
    offset: float | None
    duration: float | None
    size: int
    version: str

    @classmethod
    def of(cls, row: Row, file: FileInfo) -> Self:
        return cls(row["id"], file.uri, row["offset"], row["duration"], file.size, file.version)

    @property
    def key(self) -> str:
        return fingerprint(*self)


@dataclass
class TrackRecord:
    """What became of a request. Shards and the index store these fields under their names."""

    key: str
    id: str
    outcome: str = "ok"
    detail: str | None = None
    audio_hash: str | None = None
    starts: list[float] = field(default_factory=list)  # of each excerpt, in seconds
    frames: int = 0
    file_tags: dict[str, str] = field(default_factory=dict)  # the file's metadata
    file_properties: dict[str, Any] | None = None
    sound_kinds: list[float] | None = None  # only where the frames cannot tell them
    decoder_revision: int = REVISION
    request: Request | None = None


class Track(NamedTuple):
    """A record, and one array an excerpt, all of one length: waveforms at first, then frames.

    A failed track has no arrays.
    """

    record: TrackRecord
    excerpts: list[np.ndarray]
    waveforms: Sequence[np.ndarray] = ()  # what the frames were made from, while that is at hand


def requests_for(catalog: pa.Table) -> dict[str, Request]:
    """By track id. Tracks whose files do not exist are absent."""
    rows = catalog.select(["id", "location", "offset", "duration"]).to_pylist()
    if remote := [row for row in rows if row["location"].startswith(("http://", "https://"))]:
        raise GenreRayError(
            f"track {remote[0]['id']} is a URL: download first, with `genre-ray catalog --fetch`"
        )
    files = storage.describe(row["location"] for row in rows)
    return {
        row["id"]: Request.of(row, files[row["location"]])
        for row in rows
        if row["location"] in files
    }


def decoded(requests: Sequence[Request], settings: Extraction, decoder: Decoder) -> Iterator[Track]:
    wanted = [to_decode(request, settings) for request in requests]
    for number, request in enumerate(requests):
        record = TrackRecord(request.key, request.id, request=request)
        upcoming = wanted[number + 1 : number + 1 + LOOK_AHEAD]
        try:
            audio = decoder.decode(wanted[number], request.size, upcoming)
            yield Track(record, _excerpts(audio, request, settings, record))
        except BadTrackError as error:
            yield _failed(record, error)


def transformed(tracks: Iterable[Track], settings: Extraction, device: str) -> Iterator[Track]:
    tracks, ahead = itertools.tee(tracks)
    each = settings.chosen.transform_each((w for track in ahead for w in track.excerpts), device)
    for record, waveforms, _ in tracks:
        excerpts = list(itertools.islice(each, len(waveforms)))
        if all(np.isfinite(frames).all() for frames in excerpts):
            record.frames = sum(map(len, excerpts))
            yield Track(record, excerpts, waveforms)
        else:
            yield _failed(record, BadTrackError("non_finite", "its features are not finite"))


def _failed(record: TrackRecord, error: BadTrackError) -> Track:
    return Track(TrackRecord(record.key, record.id, error.cause, error.detail), [])


def to_decode(request: Request, settings: Extraction) -> Excerpt:
    rate = settings.chosen.sample_rate
    duration = request.duration if settings.whole else request.duration or settings.duration
    if request.offset is not None:  # the catalogue's labels are for this part and no other
        return Excerpt(request.location, request.offset, duration, rate)
    if settings.whole or settings.excerpts > 1:
        return Excerpt(request.location, 0, None, rate)
    return Excerpt(request.location, settings.offset, duration, rate, avoids_silence=True)


def _excerpts(
    audio: Audio, request: Request, settings: Extraction, record: TrackRecord
) -> list[np.ndarray]:
    waveform, rate = audio.waveform, settings.chosen.sample_rate
    end_seconds = audio.start_seconds + len(waveform) / rate
    if request.offset and request.offset >= end_seconds - 0.5 / rate:
        raise BadTrackError(
            "past_end",
            f"the offset, {request.offset:g} s, is past the end, at {end_seconds:.1f} s;"
            " offsets are in seconds",
        )
    if len(waveform) < round(_MIN_SECONDS * rate):
        raise BadTrackError("too_short", f"{len(waveform) / rate:.3f} s; 0.1 s is the least")
    if not peak(waveform) < _ABSURD:
        raise BadTrackError("non_finite", "it has NaN, infinite or absurdly large samples")
    if is_silent(waveform):
        part = "the track" if request.offset is None else "the part that the catalogue names"
        raise BadTrackError("silent", f"{part} stays below -80 dB")

    starts, length, warnings = [0], len(waveform), audio.warnings
    if request.offset is None and settings.excerpts > 1:
        length = min(length, round(settings.duration * rate))
        starts = _spread(waveform, rate, length, settings.excerpts)
        if not starts:
            starts = [most_audible(waveform, rate, length, len(waveform) // 2)]
            moved = f"moved: mostly silent elsewhere, so taken at {starts[0] / rate:.1f} s"
            warnings = [moved, *warnings]

    record.detail, record.file_tags = "; ".join(warnings) or None, audio.metadata
    record.audio_hash, record.file_properties = audio_hash(waveform), audio.properties
    record.starts = [audio.start_seconds + start / rate for start in starts]
    return [waveform[start : start + length] for start in starts]


def _spread(waveform: np.ndarray, rate: int, length: int, most: int) -> list[int]:
    """The starts of up to `most` excerpts, less those with under half the sound of the best."""
    count = min(most, len(waveform) // length)
    # Each excerpt is the middle of its share of the track.
    starts = [(len(waveform) * (2 * n + 1) // count - length) // 2 for n in range(count)]
    best = most_audible(waveform, rate, length, 0)
    least = audible_share(waveform[best : best + length], rate) / 2
    shares = (audible_share(waveform[start : start + length], rate) for start in starts)
    return [start for start, share in zip(starts, shares, strict=True) if share and share >= least]


def audio_hash(waveform: np.ndarray) -> str:
    return hashlib.sha256(waveform.data).hexdigest()[:24]
