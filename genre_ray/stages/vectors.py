"""One vector a track, from audio: what predict and embed share."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from genre_ray import progress, storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.sources import read_catalogs
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.data import map_tracks
from genre_ray.execution.settings import Resources
from genre_ray.features import feature_set
from genre_ray.features.plan import Plan
from genre_ray.features.settings import Extraction
from genre_ray.features.shards import write_shard
from genre_ray.features.tracks import Track
from genre_ray.fingerprints import fingerprint
from genre_ray.stages.arguments import AUDIO
from genre_ray.stages.extract import report_failures
from genre_ray.training.tracks import TrackFrames

Sources = Annotated[Sequence[storage.Uri] | storage.Uri, Field(description=f"each {AUDIO}")]


class Reader(NamedTuple):
    function: Callable[[np.ndarray], np.ndarray]  # (excerpts, frames, width) -> a vector
    extraction: Extraction
    weights: str  # tells a retrained model from the one whose vectors a cache holds


def as_list(sources: Sources) -> list[storage.Uri]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


@contextmanager
def vectors(
    reader: Reader, sources: Sources, out: storage.Uri | None, resources: Resources
) -> Iterator[list[Row]]:
    """Each track's id, location, outcome, detail and "vector", which is None if it failed.

    Vectors are stored as a feature set of one frame a track, and so resume as extraction does.
    That is kept until the block ends.
    """
    target = out and cluster.check_durable(out)
    if target:
        tables.check_writable(target)
    for uri in map(storage.absolute, as_list(sources)):
        if uri == target:
            raise GenreRayError(f"{out} is an input as well: writing it would destroy it")
        if feature_set.FORMAT.is_at(uri):
            raise GenreRayError(f"{uri} is a feature set: give the audio, or its catalogue")
    catalog = read_catalogs(as_list(sources))
    with ExitStack() as stack:
        kept = resources.cache or (target and f"{target}.work")
        scratch = cluster.check_durable(kept or stack.enter_context(tempfile.TemporaryDirectory()))
        key = fingerprint(reader.weights, reader.function.__name__)
        root = storage.join(scratch, f"vectors-{key}")
        feature_set.begin(root, reader.extraction)
        plan, function = Plan(root, catalog), partial(_applied, reader.function)
        for tracks in map_tracks(
            function, plan.batches(), reader.extraction, resources, title="Reading tracks"
        ):
            plan.record(write_shard(root, tracks))
        found = plan.publish()
        frames = replace(TrackFrames.of_set(found), excerpts=np.ones(len(found.tracks), int))
        stored = iter(frames.mapped(np.ravel))
        rows = found.index.select(["id", "location", "outcome", "detail"]).to_pylist()
        yield [row | {"vector": next(stored) if row["outcome"] == "ok" else None} for row in rows]
        if kept and not resources.cache:
            storage.delete_folder(root)


def deliver(table: pa.Table, out: storage.Uri | None) -> pa.Table:
    if out:
        failures = table.select(["id", "outcome", "detail"]).filter(pc.field("outcome") != "ok")
        tables.write_table(table, storage.absolute(out))
        progress.say(f"Wrote {len(table):,} tracks to {out}, {len(failures):,} of them failed")
        report_failures(failures.to_pylist())
    return table


def _applied(function: Callable[[np.ndarray], np.ndarray], tracks: Iterable[Track]) -> list[Track]:
    return [
        Track(replace(record, frames=1), [function(np.stack(excerpts))[None]])
        if excerpts
        else Track(record, [])
        for record, excerpts in tracks
    ]
