"""What an extraction still has to do, from one listing of the audio and one of the shards."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pyarrow as pa

from genre_ray import storage
from genre_ray.corpus.catalog import Row
from genre_ray.features import feature_set, shards
from genre_ray.features.feature_set import INDEX, RECEIPT_SCHEMA, FeatureSet
from genre_ray.features.tracks import Request, requests_for

# These can be mended without the file changing, so every run tries them again.
_MENDABLE = ("missing", "denied")


class Plan:
    def __init__(self, root: str, catalog: pa.Table) -> None:
        self._root = root
        clashes = set(catalog.column_names) & set(RECEIPT_SCHEMA.names)
        self._catalog = catalog.rename_columns({name: f"catalog_{name}" for name in clashes})
        self._requests = requests_for(catalog)
        self._keys = {name: request.key for name, request in self._requests.items()}
        self._receipts = _stored_receipts(root, set(self._keys.values()))
        # Key order is a fixed shuffle: shards mix genres, and come out the same after a restart.
        pending = sorted(
            (key, name) for name, key in self._keys.items() if key not in self._receipts
        )
        self.pending = [self._requests[name] for _, name in pending]

    def batches(self) -> list[list[Request]]:
        size = shards.TRACKS_PER_SHARD
        return [self.pending[start : start + size] for start in range(0, len(self.pending), size)]

    def record(self, receipts: list[Row]) -> None:
        self._receipts.update((receipt["key"], receipt) for receipt in receipts)

    def publish(self) -> FeatureSet:
        rows = self._catalog.to_pylist()
        for row in rows:
            if request := self._requests.get(row["id"]):
                row.update(self._receipts[self._keys[row["id"]]])
                row.update(source_size=request.size, source_version=request.version)
            else:
                row.update(outcome="missing", detail="no such file", frames=0)
        return feature_set.publish(self._root, rows)


def _stored_receipts(root: str, wanted: set[str]) -> dict[str, Row]:
    """From the index, and for what that lacks, from the footers of the shards."""
    present = feature_set.shard_sizes(root).keys()
    indexed = []
    if storage.is_file(storage.join(root, INDEX)):
        indexed = FeatureSet.open(root).index.select(RECEIPT_SCHEMA.names).to_pylist()
    unindexed = sorted(present - {receipt["shard"] for receipt in indexed})
    if wanted <= {receipt["key"] for receipt in indexed if receipt["shard"] in present}:
        unindexed = []
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(shards.read_receipts, [storage.join(root, name) for name in unindexed])
        return {
            receipt["key"]: receipt
            for receipt in chain(*found, indexed)
            if receipt["shard"] in present and receipt["outcome"] not in _MENDABLE
        }
