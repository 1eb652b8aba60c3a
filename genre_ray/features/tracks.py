"""One track, from its file to its frames and the record of what became of it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.corpus.audio import Audio, Excerpt
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import LOOK_AHEAD, Decoder
from genre_ray.errors import BadTrackError, GenreRayError
from genre_ray.features.settings import Extraction
from genre_ray.fingerprints import fingerprint
from genre_ray.storage.base import FileInfo

_MIN_SAMPLES = SAMPLE_RATE // 10
_SILENCE = 1e-4  # -80 dB of full scale: above 16-bit dither, far below any music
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
class Receipt:
    key: str
    id: str
    outcome: str = "ok"
    detail: str | None = None
    audio_hash: str | None = None
    starts: list[float] = field(default_factory=list)  # of each excerpt, in seconds
    frames: int = 0
    file_tags: dict[str, str] = field(default_factory=dict)


class Track(NamedTuple):
    """A receipt and one array an excerpt: waveforms at first, then frames. None if it failed."""

    receipt: Receipt
    excerpts: list[np.ndarray]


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
        receipt = Receipt(request.key, request.id)
        upcoming = wanted[number + 1 : number + 1 + LOOK_AHEAD]
        try:
            audio = decoder.decode(wanted[number], request.size, upcoming)
            yield Track(receipt, _excerpts(audio, request, settings, receipt))
        except BadTrackError as error:
            yield _failed(receipt, error)


def transformed(tracks: Iterable[Track], settings: Extraction, device: str) -> Iterator[Track]:
    for receipt, waveforms in tracks:
        excerpts = [settings.chosen.transform(waveform, device) for waveform in waveforms]
        if all(np.isfinite(frames).all() for frames in excerpts):
            receipt.frames = sum(map(len, excerpts))
            yield Track(receipt, excerpts)
        else:
            yield _failed(receipt, BadTrackError("non_finite", "its features are not finite"))


def _failed(receipt: Receipt, error: BadTrackError) -> Track:
    return Track(Receipt(receipt.key, receipt.id, error.cause, error.detail), [])


def to_decode(request: Request, settings: Extraction) -> Excerpt:
    offset, duration = request.offset, request.duration
    if offset is None and (settings.whole or settings.excerpts > 1):
        offset, duration = 0, None
    elif not settings.whole:
        duration = duration or settings.duration
    return Excerpt(request.location, settings.offset if offset is None else offset, duration)


def _excerpts(
    audio: Audio, request: Request, settings: Extraction, receipt: Receipt
) -> list[np.ndarray]:
    spread = request.offset is None and settings.excerpts > 1
    waveform = audio.waveform
    if len(waveform) < _MIN_SAMPLES:
        raise BadTrackError("too_short", f"{len(waveform) / SAMPLE_RATE:.3f} s; 0.1 s is the least")
    if not _peak(waveform) < _ABSURD:
        raise BadTrackError("non_finite", "it has NaN, infinite or absurdly large samples")
    length = min(len(waveform), round(settings.duration * SAMPLE_RATE)) if spread else len(waveform)
    count = min(settings.excerpts, len(waveform) // length)
    # Each excerpt is the middle of its share of the track.
    starts = [(len(waveform) * (2 * n + 1) // count - length) // 2 for n in range(count)]
    starts = [start for start in starts if not is_silent(waveform[start : start + length])]
    if not starts:
        raise BadTrackError("silent", "the excerpt stays below -80 dB")

    receipt.detail, receipt.file_tags = audio.warning, audio.tags
    receipt.audio_hash = hashlib.sha256(waveform.data).hexdigest()[:24]
    receipt.starts = [audio.start_seconds + start / SAMPLE_RATE for start in starts]
    return [waveform[start : start + length] for start in starts]


def is_silent(waveform: np.ndarray) -> bool:
    return _peak(waveform) < _SILENCE


def _peak(waveform: np.ndarray) -> float:
    return float(np.maximum(waveform.max(), -waveform.min()))
