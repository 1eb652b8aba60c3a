"""The records that a feature set already holds, and whether they still stand."""

from collections import Counter
from itertools import chain
from operator import itemgetter

import pyarrow as pa

from genre_ray import storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.containers import is_chained_ogg
from genre_ray.features import feature_set, shards
from genre_ray.features.feature_set import ABSENT_FROM_VERSION_1, RECORD_SCHEMA
from genre_ray.features.tracks import Request
from genre_ray.storage.base import with_retries
from genre_ray.storage.reading_ahead import read_ahead

# These can pass without the file changing, so every run tries them again.
PASSING = ("missing", "denied", "archived", "crashed", "timed_out")
_REQUEST_COLUMNS = ["id", "location", "offset", "duration", "source_size", "source_version"]


def stored_records(root: str, index: pa.Table | None, wanted: set[str]) -> dict[str, Row]:
    """By key: from the index, and if that lacks a `wanted` key, from the shards' footers too."""
    present = feature_set.shard_sizes(root).keys()
    indexed = []
    if index is not None:
        columns = dict.fromkeys([*RECORD_SCHEMA.names, *_REQUEST_COLUMNS])
        for row in index.select([*columns]).to_pylist():
            request = [row[name] for name in _REQUEST_COLUMNS]
            record = {name: row[name] for name in ("id", *RECORD_SCHEMA.names)}
            if row["shard"] in present or row["outcome"] != "ok":
                indexed.append(record | {"request": request})
    unindexed = []
    if not wanted <= {record["key"] for record in indexed if record["outcome"] not in PASSING}:
        counts = Counter(record["shard"] for record in indexed)
        unindexed = [name for name in sorted(present) if counts[name] < shards.TRACKS_PER_SHARD]
    footers = read_ahead(shards.read_records, [storage.join(root, name) for name in unindexed])
    # A shard that was renamed or copied is not where its records say.
    found = (record for record in chain(*footers) if record["shard"] in present)
    version_1: Row = ABSENT_FROM_VERSION_1 | {"request": None}
    records = [version_1 | record for record in chain(found, indexed)]
    records.sort(key=itemgetter("decoder_revision"))  # so that the newest of a key is kept
    return {record["key"]: record for record in records if record["outcome"] not in PASSING}


def is_current(record: Row, request: Request) -> bool:
    """Whether today's decoder would agree with a record of an earlier revision.

    Revision 1 blamed files for faults that were not theirs, read fewer formats, and garbled
    chained Oggs. It also took an offset past the end for the track's ending.
    """
    if record["outcome"] != "ok" or record["detail"]:
        return False
    if request.offset is not None and record["starts"][0] < request.offset - 0.001:
        return False

    def is_chained() -> bool:
        with storage.open_file(request.location) as file:
            return is_chained_ogg(file)

    try:
        return not with_retries(is_chained)
    except FileNotFoundError, PermissionError:
        return False
