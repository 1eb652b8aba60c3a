"""The prune stage: deleting the shards that a feature set's index does not name."""

import time
from typing import Annotated, NamedTuple

from pydantic import Field

from genre_ray import storage
from genre_ray.features import shards
from genre_ray.features.feature_set import INDEX, FeatureSet


class Pruned(NamedTuple):
    shards: int
    bytes: int
    spared: int  # unused shards that were kept


def prune(
    features: Annotated[storage.Uri, Field(description="a feature set")],
    *,
    grace_hours: Annotated[
        float, Field(ge=0, description="how long a job may go on reading an earlier index")
    ] = 24,
) -> Pruned:
    """Shards that are newer than the index stay: they are the work of an unfinished `extract`."""
    root = storage.absolute(features)
    index_uri = storage.join(root, INDEX)
    # In this order, an index that is replaced meanwhile only spares more.
    files = list(storage.walk(storage.join(root, shards.FOLDER)))
    used = {storage.join(root, name) for name in FeatureSet.open(root).tracks["shard"].to_pylist()}
    indexed_at = storage.describe([index_uri])[index_uri].written
    unused = [file for file in files if file.uri not in used and file.uri.endswith(".parquet")]
    has_settled = time.time() - indexed_at >= 3600 * grace_hours
    doomed = [file for file in unused if has_settled and file.written < indexed_at]
    for file in doomed:
        storage.delete(file.uri)
    return Pruned(len(doomed), sum(file.size for file in doomed), len(unused) - len(doomed))
