"""Finding the stored frames of a file that has moved, or whose track has another id now."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from genre_ray import progress, storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import idle_decoder
from genre_ray.features import shards
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Request, Track, TrackRecord, decoded

_TRIED_PER_MOVE = 3

Match = tuple[Request, Row]


def find_moved(
    requests: list[Request], records: Iterable[Row], settings: Extraction
) -> list[Match]:
    """Each request whose frames are stored under another key, with that record.

    The file must have the same name, size and version. Clips of one length that were unpacked
    together can share all three, so a few files of each moved folder are also decoded.
    """
    moves: dict[tuple[str, str], list[Match]] = defaultdict(list)
    for request, record, ending in _lookalikes(requests, records):
        before = Request(*record["request"]).location
        moves[before.removesuffix(ending), request.location.removesuffix(ending)].append(
            (request, record)
        )
    found = []
    for done, ((before, after), matches) in enumerate(moves.items(), start=1):
        if before == after or _is_same_audio(matches, settings):
            found += matches
        progress.advance("Checking moved folders", done, len(moves))
    return found


def copy_frames(root: str, records: list[Row]) -> Iterator[Row]:
    """Store frames again under these records' ids, since a shard names each frame's track."""
    ordered = sorted(records, key=itemgetter("shard", "key"))
    for name, group in groupby(ordered, itemgetter("shard")):
        table = shards.read_shard(storage.join(root, name), ["frame", "features"])
        frames, numbers = shards.as_matrix(table), table["frame"].to_numpy()
        tracks = []
        for record in group:
            rows = slice(record["row"], record["row"] + record["frames"])
            excerpts = np.split(frames[rows], np.flatnonzero(numbers[rows] == 0)[1:])
            values = {field.name: record[field.name] for field in fields(TrackRecord)}
            tracks.append(Track(TrackRecord(**values), excerpts))
        yield from shards.write_shard(root, tracks)


def _lookalikes(
    requests: list[Request], records: Iterable[Row]
) -> Iterator[tuple[Request, Row, str]]:
    """With each pair, the ending that their paths share: the longest that any record offers."""
    sizes = {request.size for request in requests}
    by_traits: dict[tuple[Any, ...], Row | None] = {}  # None where different audio shares them
    for record in records:
        if record["outcome"] == "ok" and record["request"]:
            stored = Request(*record["request"])
            for traits in _traits(stored) if stored.size in sizes else ():
                other = by_traits.get(traits, record)
                is_same = other and other["audio_hash"] == record["audio_hash"]
                by_traits[traits] = record if is_same else None
    for request in requests:
        closest = next((traits for traits in _traits(request) if traits in by_traits), ())
        if found := by_traits.get(closest):
            yield request, found, closest[0]


def _traits(request: Request) -> Iterator[tuple[Any, ...]]:
    """What a moved file keeps, with ever shorter endings of its path."""
    parts = request.location.split("/")
    for first in range(len(parts)):
        ending = "/".join(parts[first:])
        yield ending, request.offset, request.duration, request.size, request.version


def _is_same_audio(matches: list[Match], settings: Extraction) -> bool:
    tried = sorted(matches, key=lambda match: match[0].key)[:_TRIED_PER_MOVE]
    with idle_decoder() as decoder:
        tracks = decoded([request for request, _ in tried], settings, decoder)
        hashes = [track.record.audio_hash for track in tracks]
    return hashes == [record["audio_hash"] for _, record in tried]
