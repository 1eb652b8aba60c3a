"""The extract stage: tracks in, a feature set out."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Literal

import pyarrow as pa
from pydantic import Field

from genre_ray import progress, storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.locations import exist
from genre_ray.corpus.settings import Cataloguing
from genre_ray.corpus.sources import read_catalog
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.data import map_tracks
from genre_ray.execution.settings import Resources
from genre_ray.features import feature_set
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.musicality import with_sound_kinds
from genre_ray.features.settings import Extraction
from genre_ray.features.shards import write_shard
from genre_ray.features.tracks import Track
from genre_ray.features.update import Update, report_warnings
from genre_ray.fingerprints import fingerprint
from genre_ray.stages.arguments import AUDIO, Folder, Overwrite
from genre_ray.stages.workspace import Workspace
from genre_ray.storage import outputs

Role = Literal["labelled", "unlabelled", "extra"]
"""A command's SOURCE, whose labels it needs or not, or else its --unlabelled."""


@cluster.ray_scope()
def extract(
    source: Annotated[storage.Uri, Field(description=AUDIO)],
    *,
    out: Folder,
    extraction: Extraction = Extraction(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> FeatureSet:
    """Compute the features of every track of `source` that `out` does not hold yet.

    `overwrite` replaces a feature set that has other settings, or much of whose audio is away.
    """
    storage.check_access(root := cluster.check_durable(out))
    extraction.chosen.prepare(trust_remote_code=resources.trust_remote_code)
    catalog = read_catalog(source, cataloguing)
    return carry_out(Update(root, extraction, source, catalog, overwrite=overwrite), resources)


def features_of(
    source: storage.Uri,
    extraction: Extraction,
    space: Workspace,
    role: Role = "labelled",
    check: Callable[[pa.Table], None] = lambda catalog: None,
) -> FeatureSet:
    """`source` itself if it is a feature set with the given settings; else its features, cached.

    `check` sees the catalogue before any work is done on it.
    """
    uri = storage.absolute(source)
    storage.check_access(uri)
    if feature_set.FORMAT.is_at(uri):
        found = FeatureSet.open(uri)
        found.settings.require(extraction.given(), uri)
        if not len(found.tracks):
            raise GenreRayError(f"{uri} has no usable track")
        if role == "labelled" and space.cataloguing.label_level is not None:
            raise GenreRayError(f"{uri} has its labels already: give --label-level to `extract`")
        if role == "labelled" and space.cataloguing.genre_from_tags:
            raise GenreRayError(
                f"{uri} has its labels already: give --genre-from-tags to `extract`"
            )
        check(found.tracks)
        return found

    extraction.chosen.prepare(trust_remote_code=space.resources.trust_remote_code)
    catalog = read_catalog(
        source,
        Cataloguing() if role == "extra" else space.cataloguing,
        needs_labels=role == "labelled",
    )
    audio_root = space.cataloguing.audio_root
    if (
        role == "extra"
        and audio_root
        and not exist(catalog["location"].combine_chunks()).true_count
    ):
        catalog = read_catalog(source, Cataloguing(audio_root=audio_root), needs_labels=False)
    check(feature_set.with_names_free(catalog, feature_set.RECORD_SCHEMA.names))
    # In a cache of its own, a job keeps its frames when its audio moves or its table is renamed.
    by_source, by_role = (
        storage.join(space.cache, "features", fingerprint(name, extraction.model_dump()))
        for name in (uri, role)
    )
    root = by_source if space.resources.cache or feature_set.FORMAT.is_at(by_source) else by_role
    update = Update(root, extraction, source, catalog, overwrite=space.overwrite)
    return carry_out(update, space.resources)


def carry_out(update: Update, resources: Resources) -> FeatureSet:
    plan, settings, source = update.plan, update.settings, os.fspath(update.source)
    for records in map_tracks(
        partial(_store, plan.root, settings),
        plan.batches(),
        settings,
        resources,
        title=f"Extracting {settings.features}",
        writes=[outputs.marker_of(plan.root)],
    ):
        plan.record(records)
    found = update.finish()
    counts = f"{len(found.tracks):,} tracks ({len(plan.pending):,} read in this run)"
    progress.say(f"Features of {source}: {counts}, {len(found.failures):,} failed")
    report_failures(found.failures.to_pylist())
    report_warnings(found)
    if not len(found.tracks):
        raise GenreRayError(f"no track of {source} could be used")
    return found


def _store(root: str, settings: Extraction, tracks: Iterable[Track]) -> list[Row]:
    return write_shard(root, with_sound_kinds(tracks, settings.chosen))


def report_failures(failures: list[Row]) -> None:
    first = {row["outcome"]: row for row in reversed(failures)}
    for cause, count in Counter(row["outcome"] for row in failures).most_common():
        progress.say(f"  {count:,} {cause}, such as {first[cause]['id']}: {first[cause]['detail']}")
