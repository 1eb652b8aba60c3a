"""How much an extraction will write, and whether its disk has room for that."""

import math
import shutil
from contextlib import suppress

from rich.filesize import decimal

from genre_ray import progress, storage
from genre_ray.corpus.decoder import LOOK_AHEAD, Decoder, idle_decoder
from genre_ray.errors import BadTrackError, GenreRayError
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Request, to_decode

_MEASURED_TRACKS = 32
_USUAL_BYTES_PER_SECOND = 24_000  # for a file that does not state its length
_ESTIMATE_ERROR = 1.1


def announce_size(root: str, pending: list[Request], settings: Extraction) -> None:
    """Say how much the frames will take, and refuse if a local disk plainly cannot hold them."""
    if not pending:
        return
    needed = estimate_bytes(pending, settings)
    if not storage.is_s3(root) and needed > _ESTIMATE_ERROR * (
        free := shutil.disk_usage(root).free
    ):
        raise GenreRayError(
            f"the features need about {decimal(needed)}, and the disk of {root} has {decimal(free)}"
            " free: make room, choose another --out, or take less of each track"
        )
    progress.say(f"Writing about {decimal(needed)} for {len(pending):,} tracks to {root}")


def estimate_bytes(pending: list[Request], settings: Extraction) -> int:
    """From the stated lengths of the first few files: a plan's order is a shuffle."""
    measured = pending[:_MEASURED_TRACKS]
    with idle_decoder() as decoder:
        decoder.start()  # it starts up while the extractor loads
        frame_bytes = 4 * settings.chosen.layout.width
        lengths = _stated_seconds(measured, settings, decoder)
    frames = sum(_frames(*pair, settings) for pair in zip(measured, lengths, strict=True))
    # Whole tracks grow with their files, and excerpts with the length that is asked for.
    weights = [_asked_seconds(request, settings) or request.size for request in pending]
    return round(frame_bytes * frames * sum(weights) / (sum(weights[: len(measured)]) or 1))


def _stated_seconds(requests: list[Request], settings: Extraction, decoder: Decoder) -> list[float]:
    """0 for a bad file."""
    openings = [
        to_decode(request._replace(offset=0, duration=0.1), settings) for request in requests
    ]
    lengths = [0.0] * len(requests)
    for number, request in enumerate(requests):
        with suppress(BadTrackError):
            audio = decoder.decode(openings[number], 0, openings[number + 1 :][:LOOK_AHEAD])
            lengths[number] = audio.stated_seconds or request.size / _USUAL_BYTES_PER_SECOND
    return lengths


def _asked_seconds(request: Request, settings: Extraction) -> float | None:
    """Of each excerpt. None runs to the end."""
    return to_decode(request, settings).duration or (None if settings.whole else settings.duration)


def _frames(request: Request, seconds: float, settings: Extraction) -> int:
    if (request.offset or 0) >= seconds:
        return 0
    length = min(seconds, _asked_seconds(request, settings) or seconds - (request.offset or 0))
    count = min(settings.excerpts, int(seconds / length)) if request.offset is None else 1
    return count * math.ceil(length / settings.chosen.layout.frame_seconds)
