"""A few rows of numbers a track, from audio or features to a table, for predict and embed."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from genre_ray import progress, storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.settings import Cataloguing
from genre_ray.corpus.sources import read_catalogs
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.data import map_tracks
from genre_ray.execution.settings import Resources
from genre_ray.features import feature_set
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.plan import Plan
from genre_ray.features.settings import Extraction
from genre_ray.features.shards import write_shard
from genre_ray.features.tracks import Track
from genre_ray.features.update import is_large_part
from genre_ray.fingerprints import fingerprint
from genre_ray.inference.predictions import JUDGED
from genre_ray.stages.arguments import AUDIO
from genre_ray.stages.extract import report_failures
from genre_ray.stages.stored_rows import stored_rows
from genre_ray.storage.outputs import OutputFile
from genre_ray.training.tracks import TrackFrames

Sources = Annotated[
    Sequence[storage.Uri] | storage.Uri, Field(description=f"one feature set, or each {AUDIO}")
]

_FACTS = ["id", "location", "artist", "title", "outcome", "detail", "starts"]


class Reader(NamedTuple):
    function: Callable[[Track], np.ndarray]  # gives (rows, width), of one width for all tracks
    extraction: Extraction
    key: object  # all else that the rows depend on, such as the weights


def as_list(sources: Sources) -> list[storage.Uri]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


def tracks_in(sources: Sources, cataloguing: Cataloguing) -> pa.Table | FeatureSet:
    """A catalogue, unless the one source is a feature set."""
    uris = [storage.absolute(uri) for uri in as_list(sources)]
    if not (stored := next(filter(feature_set.FORMAT.is_at, uris), None)):
        return read_catalogs(as_list(sources), cataloguing)
    if uris[1:]:
        raise GenreRayError(f"{stored} is a feature set: give it without other sources")
    return FeatureSet.open(stored)


def tabulate(
    reader: Reader,
    to_table: Callable[[list[Row]], pa.Table],
    tracks: pa.Table | FeatureSet,
    target: OutputFile | None,
    resources: Resources,
) -> pa.Table:
    """`to_table` gets each track's `_FACTS`, and its "rows" or None."""
    with ExitStack() as stack:
        kept = resources.cache or (target and f"{target.uri}.work")
        scratch = cluster.check_durable(kept or stack.enter_context(tempfile.TemporaryDirectory()))
        key = fingerprint(reader.key, reader.extraction)
        if isinstance(found := tracks, FeatureSet):
            found.settings.require(reader.extraction.shaping(), f"unlike the model's, {found.uri}")
            root = storage.join(scratch, f"rows-{key}")
            each = stored_rows(reader.function, found, root, resources)
        else:
            root = storage.join(scratch, f"vectors-{key}")
            found, each = _from_audio(reader, tracks, root, target, resources)
    rows, vectors = found.index.select(_FACTS).to_pylist(), iter(each)
    table = to_table([r | {"rows": next(vectors) if r["outcome"] == "ok" else None} for r in rows])
    if target:
        _check_losses(target, rows)
        target.write(tables.encoded(table, target.uri))
        failed = len(found.failures)
        progress.say(f"Wrote {len(rows):,} tracks to {target.uri}, {failed:,} of them failed")
        report_failures(found.failures.to_pylist())
        if not resources.cache:
            with suppress(FileNotFoundError):
                storage.delete_folder(root)
    return table


def _from_audio(
    reader: Reader, catalog: pa.Table, root: str, target: OutputFile | None, resources: Resources
) -> tuple[FeatureSet, list[np.ndarray]]:
    """Rows are stored as the frames of a feature set, and so resume as extraction does."""
    feature_set.begin(root, reader.extraction)
    plan, function = Plan(root, catalog), partial(_applied, reader.function)
    _check_losses(target, plan.rows())
    title = "Reading tracks" * (len(plan.batches()) > 1)
    for tracks in map_tracks(function, plan.batches(), reader.extraction, resources, title=title):
        plan.record(write_shard(root, tracks))
    found = plan.publish()
    frames = replace(TrackFrames.of_set(found), excerpts=np.ones(len(found.tracks), int))
    return found, frames.mapped(lambda track: track[0])


def _applied(function: Callable[[Track], np.ndarray], tracks: Iterable[Track]) -> list[Track]:
    results = ((track.record, [function(track)] if track.excerpts else []) for track in tracks)
    return [Track(replace(record, frames=sum(map(len, rows))), rows) for record, rows in results]


def _check_losses(target: OutputFile | None, rows: list[Row]) -> None:
    """Refuse to replace good rows by failures, or by nothing where their audio has vanished."""
    if not target or target.overwrite or not storage.is_file(target.uri):
        return
    earlier = tables.read_back(target.uri, ["id", "location", "outcome"])
    good = [*{row["id"]: row for row in earlier if row["outcome"] in JUDGED}.values()]
    listed, usable = (
        {row[name] for row in part for name in ("id", "location")}
        for part in (rows, [row for row in rows if row["outcome"] in ("ok", None)])
    )
    gone = [row for row in good if usable.isdisjoint([row["id"], row["location"]])]
    unlisted = {row["location"] for row in gone if listed.isdisjoint([row["id"], row["location"]])}
    # Tracks that are simply others than before are no loss, nor are those left out by choice.
    spared = unlisted if len(unlisted) == len(good) else storage.describe(unlisted).keys()
    lost = [row for row in gone if row["location"] not in spared or not usable]
    if is_large_part(lost, good):
        raise GenreRayError(
            f"the audio of {len(lost):,} of the {len(good):,} tracks in {target.uri} is away or"
            f" unusable, such as {lost[0]['location']}, so the table stays as it was: bring the"
            " audio back, or give --overwrite"
        )
