"""A few rows of numbers a track, from a feature set's frames. No audio is read."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from genre_ray import progress, storage
from genre_ray.execution.data import map_pieces
from genre_ray.execution.settings import Resources
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.tracks import Track, TrackRecord
from genre_ray.fingerprints import fingerprint
from genre_ray.storage.reading_ahead import read_ahead
from genre_ray.training.tracks import TrackFrames

_COST = 4e-4  # core-seconds for a second of audio
_TITLE = "Reading features"


class _Shard(NamedTuple):
    uri: str  # of its result
    tracks: TrackFrames
    sound_kinds: list[list[float] | None]


def stored_rows(
    function: Callable[[Track], np.ndarray], features: FeatureSet, folder: str, resources: Resources
) -> list[np.ndarray]:
    """For each of `features.tracks`. `folder` is named for `function`, and keeps what is done."""
    tracks, index = TrackFrames.of_set(features), features.tracks
    blocks, shards = tracks.blocks(), []
    for positions in blocks:
        own, rows = tracks.alone(positions), index.select(["shard", "sound_kinds"]).take(positions)
        key = fingerprint(features.settings, rows["shard"][0].as_py(), own.row.tolist())
        shards.append(_Shard(storage.join(folder, key), own, rows["sound_kinds"].to_pylist()))
    finished = {file.uri for file in storage.walk(folder)}
    pending = [shard for shard in shards if shard.uri not in finished]
    results = map_pieces(
        partial(_computed, function),
        pending,
        resources,
        seconds=_COST * sum(shard.tracks.seconds for shard in pending),
        shared=[FORMAT.uri(features.uri)],
    )
    # The driver writes them, since its folder need not be one that the nodes share.
    for done, (uri, content) in enumerate(results, start=1):
        storage.write(uri, content)
        progress.advance(_TITLE * (len(pending) > 1), done, len(pending))
    found: dict[int, np.ndarray] = {}
    contents = read_ahead(storage.read, (shard.uri for shard in shards))
    for positions, content in zip(blocks, contents, strict=True):
        found.update(zip(positions.tolist(), safetensors.numpy.load(content)["rows"], strict=True))
    return [found[position] for position in range(len(tracks))]


def _computed(function: Callable[[Track], np.ndarray], shard: _Shard) -> tuple[str, bytes]:
    each = zip(shard.tracks.mapped(list), shard.sound_kinds, strict=True)
    rows = [function(Track(TrackRecord("", "", sound_kinds=kinds), own)) for own, kinds in each]
    return shard.uri, safetensors.numpy.save({"rows": np.stack(rows, dtype=np.float32)})
