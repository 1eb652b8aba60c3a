"""What an extraction still has to do, from one listing of the audio and one of the shards."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from genre_ray import progress
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError
from genre_ray.features import feature_set, moves, shards
from genre_ray.features.feature_set import RECORD_SCHEMA, FeatureSet
from genre_ray.features.stored import is_current, stored_records
from genre_ray.features.tracks import REVISION, Request, requests_for


class Plan:
    """It knows nothing of what a shard's rows are: frames, or one vector a track."""

    def __init__(self, root: str, catalog: pa.Table) -> None:
        self.root = root
        self.previous_index = feature_set.previous_index(root)
        self._catalog = feature_set.with_names_free(catalog, RECORD_SCHEMA.names)
        self._requests = requests_for(catalog)
        self._keys = {name: request.key for name, request in self._requests.items()}
        self._records: dict[str, Row] = {}  # by key
        self._renamed: list[Row] = []  # whose frames are stored under another id
        self._adopt_stored()
        # Key order is a fixed shuffle: shards mix genres, and come out the same after a restart.
        pending = sorted(
            (key, name) for name, key in self._keys.items() if key not in self._records
        )
        self.pending = [self._requests[name] for _, name in pending]

    def batches(self) -> list[list[Request]]:
        size = shards.TRACKS_PER_SHARD
        return [self.pending[start : start + size] for start in range(0, len(self.pending), size)]

    def record(self, records: list[Row]) -> None:
        self._records.update((record["key"], record) for record in records)

    def rows(self) -> list[Row]:
        """The index as it stands. A pending track has no outcome yet."""
        rows = self._catalog.to_pylist()
        for row in rows:
            if request := self._requests.get(row["id"]):
                row.update(self._records.get(self._keys[row["id"]], {"outcome": None}))
                row.update(source_size=request.size, source_version=request.version)
                row.pop("request", None)
            else:
                row.update(
                    outcome="missing", detail="no such file", frames=0, decoder_revision=REVISION
                )
        return rows

    def publish(self) -> FeatureSet:
        self.record([*moves.copy_frames(self.root, self._renamed)])
        rows = self.rows()
        needed = {row["shard"] for row in rows if row["outcome"] == "ok"}
        if needed - feature_set.shard_sizes(self.root).keys():  # as by a `prune` meanwhile
            raise GenreRayError(f"shards of {self.root} were deleted during this run: run it again")
        return feature_set.publish(self.root, rows)

    def _adopt_stored(self) -> None:
        stored = stored_records(self.root, self.previous_index, set(self._keys.values()))
        matches, unknown = [], []
        for name, key in self._keys.items():
            if key in stored:
                matches.append((self._requests[name], stored[key]))
            else:
                unknown.append(self._requests[name])
        if unknown:
            settings = feature_set.settings_at(self.root)
            matches += moves.find_moved(unknown, stored.values(), settings)
        for request, record in _current(matches):
            key = self._keys[request.id]
            own = {"key": key, "id": request.id, "request": request, "decoder_revision": REVISION}
            self._records[key] = record | own
            if record["id"] != request.id:
                self._renamed.append(self._records[key])


def _current(matches: list[moves.Match]) -> list[moves.Match]:
    current = [match for match in matches if match[1]["decoder_revision"] >= REVISION]
    older = [match for match in matches if match[1]["decoder_revision"] < REVISION]
    with ThreadPoolExecutor(16) as pool:
        verdicts = pool.map(lambda match: is_current(match[1], match[0]), older)
        for done, (match, verdict) in enumerate(zip(older, verdicts, strict=True), start=1):
            progress.advance("Checking what an earlier release stored", done, len(older))
            if verdict:
                current.append(match)
    return current
