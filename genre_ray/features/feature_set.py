"""The feature set: settings, shards, and an index that is written last (docs/formats.md)."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from genre_ray import storage
from genre_ray.corpus import catalog, tables
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError
from genre_ray.features import shards
from genre_ray.features.settings import Extraction
from genre_ray.fingerprints import fingerprint
from genre_ray.storage import outputs
from genre_ray.storage.manifests import Format
from genre_ray.storage.reading_ahead import read_ahead

FORMAT = Format("feature set", 2)
INDEX = "index.parquet"

_PROPERTIES = pa.struct(
    {
        "sample_rate": pa.int64(),
        "codec": pa.string(),
        "bit_rate": pa.int64(),
        "seconds": pa.float64(),
    }
)
RECORD_SCHEMA = pa.schema(
    [
        ("outcome", pa.string()),
        ("detail", pa.string()),
        ("key", pa.string()),
        ("audio_hash", pa.string()),
        ("starts", pa.list_(pa.float64())),
        ("shard", pa.string()),
        ("row", pa.int64()),
        ("frames", pa.int64()),
        ("file_tags", pa.struct([(name, pa.string()) for name in ("artist", "album", "title")])),
        ("file_properties", _PROPERTIES),
        ("sound_kinds", pa.list_(pa.float64())),
        ("source_size", pa.int64()),
        ("source_version", pa.string()),
        ("decoder_revision", pa.int64()),
    ]
)
ABSENT_FROM_VERSION_1: Row = {"decoder_revision": 1, "file_properties": None, "sound_kinds": None}


@dataclass(frozen=True)
class FeatureSet:
    uri: str
    settings: Extraction
    index: pa.Table = field(repr=False)  # every track of the catalogue, failed ones too

    @classmethod
    def open(cls, uri: storage.Uri) -> Self:
        root = storage.absolute(uri)
        settings = settings_at(root)
        if not storage.is_file(storage.join(root, INDEX)):
            raise GenreRayError(f"{root} is unfinished: run its `extract` again to complete it")
        try:
            index = pq.ParquetFile(pa.BufferReader(storage.read(storage.join(root, INDEX)))).read()
        except pa.ArrowException:
            raise GenreRayError(
                f"{root}/{INDEX} is damaged: delete it and run `extract` again"
            ) from None
        for name, value in ABSENT_FROM_VERSION_1.items():
            field = RECORD_SCHEMA.field(name)
            if field not in index.schema:
                index = with_names_free(index, [name])
                index = index.append_column(
                    field, pa.repeat(pa.scalar(value, field.type), len(index))
                )
        return cls(root, settings, index)

    @cached_property
    def tracks(self) -> pa.Table:
        """The rows of the index that have frames."""
        return self.index.filter(pc.field("outcome") == "ok")

    @cached_property
    def failures(self) -> pa.Table:
        failed = self.index.filter(pc.field("outcome") != "ok")
        return failed.select(["id", "location", "outcome", "detail"])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the frames, and not with labels or with where the audio lies."""
        heard = self.tracks.select(["id", "audio_hash", "starts"]).sort_by("id")
        return fingerprint(self.settings, heard.to_pydict())

    def summary(self, *, verify: bool = False) -> dict[str, Any]:
        """Counts and sizes. `verify` also reads every shard and checks it against its hash."""
        used = set(self.tracks["shard"].to_pylist())
        sizes = shard_sizes(self.uri)
        damaged = used - sizes.keys()
        if verify:
            checks = read_ahead(shards.is_intact, (storage.join(self.uri, name) for name in used))
            damaged |= {name for name, is_intact in zip(used, checks, strict=True) if not is_intact}
        return {
            "kind": FORMAT.name,
            "settings": self.settings.model_dump(mode="json"),
            "tracks": len(self.tracks),
            "frames": pc.sum(self.tracks["frames"], min_count=0).as_py(),
            "failed": len(self.failures),
            "failures_by_cause": dict(Counter(self.failures["outcome"].to_pylist())),
            "warnings": pc.count(self.tracks["detail"]).as_py(),
            "genres": dict(Counter(self.tracks["genre"].drop_null().to_pylist())),
            "shards": len(used),
            "bytes": sum(sizes.get(name, 0) for name in used),
            "unused_bytes": sum(size for name, size in sizes.items() if name not in used),
            "damaged_shards": sorted(damaged),
        }


def read_features(uri: storage.Uri) -> pa.Table:
    """A whole feature set in memory, one row a frame, in the catalogue's order.

    The columns are id, excerpt, frame, features (a fixed-size list), genre and artist.
    """
    found = FeatureSet.open(uri)
    rows = found.tracks.select(["shard", "row", "frames"]).to_pylist()
    if not rows:
        raise GenreRayError(f"{uri} has no usable track")
    names = {row["shard"] for row in rows}
    read = partial(shards.read_shard, columns=["id", "excerpt", "frame", "features"])
    uris = (storage.join(found.uri, name) for name in names)
    loaded = dict(zip(names, read_ahead(read, uris), strict=True))
    table = pa.concat_tables(loaded[row["shard"]].slice(row["row"], row["frames"]) for row in rows)
    owner = pc.index_in(table["id"], found.tracks["id"])
    for name in ("genre", "artist"):
        table = table.append_column(name, found.tracks[name].take(owner))
    return table.replace_schema_metadata()


def with_names_free(table: pa.Table, names: list[str]) -> pa.Table:
    """A catalogue's columns of these names, behind as many `catalog_` as make them unique."""
    for name in set(names) & set(table.column_names):
        free = name
        while free in table.column_names:
            free = f"catalog_{free}"
        table = table.rename_columns({name: free})
    return table


def begin(root: str, settings: Extraction) -> None:
    """Start a feature set, or accept one with these very settings."""
    outputs.claim(root, "extract")
    storage.write_if_absent(FORMAT.uri(root), _manifest(settings))
    settings_at(root).require(dict(settings), root)


def settings_at(root: str) -> Extraction:
    return Extraction.stored(FORMAT.read(root)["settings"])


def previous_index(root: str) -> pa.Table | None:
    return FeatureSet.open(root).index if storage.is_file(storage.join(root, INDEX)) else None


def publish(root: str, rows: list[Row]) -> FeatureSet:
    """Write the index: each catalogue row, joined with its track's record."""
    for row in rows:
        for name, value in (row.get("file_tags") or {}).items():
            if name != "genre":
                row[name] = row[name] or value
    index = catalog.to_table(rows, pa.schema([*catalog.SCHEMA, *RECORD_SCHEMA]))
    tables.write_table(index, storage.join(root, INDEX))
    found = FeatureSet(root, settings_at(root), index)
    if FORMAT.read(root)["version"] == 1:
        _delete_frameless_shards(found)
        storage.write(FORMAT.uri(root), _manifest(found.settings))
    return found


def replace(root: str, finished: FeatureSet) -> FeatureSet:
    """Move a finished feature set into the place of another.

    Stopped midway, `root` is an unfinished set, whose shards all match its manifest.
    """
    storage.delete(storage.join(root, INDEX))
    for name in shard_sizes(root):
        storage.delete(storage.join(root, name))
    storage.write(FORMAT.uri(root), _manifest(finished.settings))
    for name in [*shard_sizes(finished.uri), INDEX]:
        storage.write(storage.join(root, name), storage.read(storage.join(finished.uri, name)))
        storage.delete(storage.join(finished.uri, name))
    storage.delete_folder(finished.uri)
    return FeatureSet(root, finished.settings, finished.index)


def _manifest(settings: Extraction) -> bytes:
    return FORMAT.encode({"settings": settings.model_dump(mode="json")})


def _delete_frameless_shards(found: FeatureSet) -> None:
    """Version 1 wrote them one column wide, so the shards could not be read as one table."""
    unused = shard_sizes(found.uri).keys() - set(found.tracks["shard"].to_pylist())
    uris = [storage.join(found.uri, name) for name in unused]
    for uri, records in zip(uris, read_ahead(shards.read_records, uris), strict=True):
        if records and not any(record["frames"] for record in records):
            storage.delete(uri)


def shard_sizes(root: str) -> dict[str, int]:
    files = storage.walk(storage.join(root, shards.FOLDER))
    return {file.uri.removeprefix(root + "/"): file.size for file in files}
