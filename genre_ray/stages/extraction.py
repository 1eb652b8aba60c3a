"""The extract stage: tracks in, a feature set out."""

import os
from collections import Counter

import pyarrow as pa

from genre_ray import progress, storage
from genre_ray.corpus.sources import read_catalog
from genre_ray.errors import GenreRayError
from genre_ray.features import feature_set
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.plan import Plan
from genre_ray.features.settings import Extraction
from genre_ray.settings import fingerprint
from genre_ray.stages import cluster
from genre_ray.stages.mapping import ShardJob, carry_out
from genre_ray.stages.settings import Resources


@cluster.ray_scope()
def extract(
    source: storage.Uri,
    *,
    out: storage.Uri,
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
) -> FeatureSet:
    """Compute the features of every track of `source` that `out` does not hold yet."""
    catalog = read_catalog(source)
    root = cluster.check_durable(out)
    feature_set.begin(root, extraction)
    plan = Plan(root, catalog)
    carry_out(plan, ShardJob(root, extraction), resources, f"Extracting {extraction.features}")
    found = plan.publish()

    counts = f"{len(found.tracks):,} tracks ({len(plan.pending):,} read in this run)"
    progress.say(f"Features of {os.fspath(source)}: {counts}, {len(found.failures):,} failed")
    report_failures(found.failures)
    if not len(found.tracks):
        raise GenreRayError(f"no track of {source} could be used")
    return found


def features_of(
    source: storage.Uri, extraction: Extraction, *, cache: str, resources: Resources
) -> FeatureSet:
    """`source` itself if it is a feature set with the given settings; else its features, cached."""
    uri = storage.absolute(source)
    storage.check_access(uri)
    if feature_set.FORMAT.is_at(uri):
        found = FeatureSet.open(uri)
        found.settings.require(extraction.given(), uri)
        return found
    out = storage.join(cache, "features", fingerprint(uri, extraction))
    return extract(source, out=out, extraction=extraction, resources=resources)


def report_failures(failures: pa.Table) -> None:
    first = {row["outcome"]: row for row in reversed(failures.to_pylist())}
    for cause, count in Counter(failures["outcome"].to_pylist()).most_common():
        progress.say(f"  {count:,} {cause}, such as {first[cause]['id']}: {first[cause]['detail']}")
