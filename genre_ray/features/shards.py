"""Shards: immutable Parquet files of frames, each with its tracks' records in its footer."""

import errno
import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from genre_ray import storage
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError
from genre_ray.features.tracks import Track
from genre_ray.fingerprints import fingerprint
from genre_ray.storage.base import with_retries

TRACKS_PER_SHARD = 32
FOLDER = "shards"


class DamagedShardError(GenreRayError):
    """It is missing, or its bytes are not those that were written."""


def write_shard(root: str, tracks: Iterable[Track]) -> list[Row]:
    """Store the tracks' frames in one atomic write, and return their records.

    Where every track failed there are no frames, and so no width: nothing is written.
    """
    records, ids = [], []
    arrays: list[np.ndarray] = []
    numbers: list[int] = []
    for record, excerpts, _ in tracks:
        records.append(asdict(record) | {"row": sum(map(len, arrays))})
        arrays += excerpts
        ids += [record.id] * len(excerpts)
        numbers += range(len(excerpts))
    if not arrays:
        return [record | {"shard": None} for record in records]
    # Named by content, so two runs that write one name write the same thing.
    name = f"{FOLDER}/{fingerprint(records)}.parquet"
    records = [record | {"shard": name} for record in records]

    values = np.concatenate(arrays, dtype=np.float32)
    lengths = np.array([len(array) for array in arrays], int)
    owner = np.repeat(np.arange(len(arrays)), lengths)
    width = pa.list_(pa.field("element", pa.float32(), nullable=False), values.shape[1])
    table = pa.table(
        {
            "id": pa.array(ids, pa.string()).take(owner),
            "excerpt": np.array(numbers, np.int32)[owner],
            "frame": (np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]).astype("i4"),
            "features": pa.FixedSizeListArray.from_arrays(values.ravel(), type=width),
            "shard": pa.repeat(name, len(owner)),
        },
        metadata={"receipts": json.dumps(records), "sha256": _checksum(values)},
    )
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="none",  # floats barely compress, and training reads them many times
        use_dictionary=["id", "excerpt", "frame", "shard"],
        write_statistics=["id"],
        write_page_checksum=True,
    )
    storage.write(storage.join(root, name), sink.getvalue().to_pybytes())
    return records


def read_records(uri: str) -> list[Row]:
    """The records alone, without the frames. None from a damaged shard, which is then redone."""

    def read() -> list[Row]:
        with storage.open_file(uri) as file:
            return json.loads(pq.read_schema(file).metadata[b"receipts"])

    try:
        return with_retries(read)
    except (pa.ArrowException, OSError) as error:
        _raise_unless_damage(error)
        return []


def read_shard(uri: str, columns: list[str] | None = None) -> pa.Table:
    try:
        content = pa.BufferReader(storage.read(uri))
        return pq.ParquetFile(content, page_checksum_verification=True).read(columns, False)
    except (pa.ArrowException, OSError) as error:
        _raise_unless_damage(error)
        raise DamagedShardError(
            f"{uri} is missing or damaged: delete it and run `extract` again"
        ) from None


def _raise_unless_damage(error: Exception) -> None:
    """Arrow reports bad bytes as an OSError without a number. The machine's errors have one."""
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or number not in (None, errno.ENOENT):
        raise error


def as_matrix(table: pa.Table) -> np.ndarray:
    """A shard's frames as (frames, width), read-only."""
    column = table["features"]
    features = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return features.flatten().to_numpy().reshape(-1, features.type.list_size)


def read_frames(uri: str) -> np.ndarray:
    return as_matrix(read_shard(uri, ["features"]))


def is_intact(uri: str) -> bool:
    try:
        table = read_shard(uri)
    except DamagedShardError:
        return False
    return (table.schema.metadata or {}).get(b"sha256") == _checksum(as_matrix(table)).encode()


def _checksum(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()
