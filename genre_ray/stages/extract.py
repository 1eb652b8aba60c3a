"""The extract stage: tracks in, a feature set out."""

import os
from collections import Counter
from functools import partial
from typing import Annotated

from pydantic import Field

from genre_ray import progress, storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.sources import read_catalog
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.data import map_tracks
from genre_ray.execution.settings import Resources
from genre_ray.features import feature_set
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.features.shards import write_shard
from genre_ray.features.update import Update, report_warnings
from genre_ray.fingerprints import fingerprint
from genre_ray.stages.arguments import AUDIO, Folder
from genre_ray.stages.workspace import Workspace
from genre_ray.storage import outputs


@cluster.ray_scope()
def extract(
    source: Annotated[storage.Uri, Field(description=AUDIO)],
    *,
    out: Folder,
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
    overwrite: bool = False,
) -> FeatureSet:
    """Compute the features of every track of `source` that `out` does not hold yet.

    `overwrite` replaces a feature set that has other settings, or much of whose audio is away.
    """
    catalog = read_catalog(source)
    update = Update(cluster.check_durable(out), extraction, source, catalog, overwrite=overwrite)
    plan = update.plan
    for records in map_tracks(
        partial(write_shard, plan.root),
        plan.batches(),
        extraction,
        resources,
        title=f"Extracting {extraction.features}",
        writes=[outputs.marker_of(plan.root)],
    ):
        plan.record(records)
    found = update.finish()

    counts = f"{len(found.tracks):,} tracks ({len(plan.pending):,} read in this run)"
    progress.say(f"Features of {os.fspath(source)}: {counts}, {len(found.failures):,} failed")
    report_failures(found.failures.to_pylist())
    report_warnings(found)
    if not len(found.tracks):
        raise GenreRayError(f"no track of {source} could be used")
    return found


def features_of(source: storage.Uri, extraction: Extraction, space: Workspace) -> FeatureSet:
    """`source` itself if it is a feature set with the given settings; else its features, cached."""
    uri = storage.absolute(source)
    storage.check_access(uri)
    if feature_set.FORMAT.is_at(uri):
        found = FeatureSet.open(uri)
        found.settings.require(extraction.given(), uri)
        if not len(found.tracks):
            raise GenreRayError(f"{uri} has no usable track")
        return found
    out = storage.join(space.cache, "features", fingerprint(uri, extraction.model_dump()))
    return extract(source, out=out, extraction=extraction, resources=space.resources)


def report_failures(failures: list[Row]) -> None:
    first = {row["outcome"]: row for row in reversed(failures)}
    for cause, count in Counter(row["outcome"] for row in failures).most_common():
        progress.say(f"  {count:,} {cause}, such as {first[cause]['id']}: {first[cause]['detail']}")
