"""The catalogue: one row a track, whatever it was read from."""

import math
import struct
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray.corpus import columns
from genre_ray.corpus.spelling import one_spelling as one_spelling
from genre_ray.corpus.spelling import respelled
from genre_ray.errors import GenreRayError

Row = dict[str, Any]

MAX_TRACKS = 5_000_000

SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("location", pa.string()),
        ("offset", pa.float64()),
        ("duration", pa.float64()),
        ("genre", pa.string()),
        ("tags", pa.list_(pa.string())),
        ("artist", pa.string()),
        ("album", pa.string()),
        ("title", pa.string()),
        ("licence", pa.string()),
    ]
)
"""Every catalogue has these columns. Any others that it has are text."""


def from_rows(rows: list[Row], schema: pa.Schema = SCHEMA) -> pa.Table:
    extra = sorted(set().union(*rows) - set(schema.names))
    return pa.Table.from_pylist(
        rows, pa.schema([*schema, *((name, pa.string()) for name in extra)])
    )


def to_table(rows: list[Row], schema: pa.Schema = SCHEMA) -> pa.Table:
    """Rows as a table in which "Rock" and "rock " are one genre; so too artists and albums."""
    return merge_spellings(from_rows(rows, schema))[0]


def of_file(name: str, location: str) -> pa.Table:
    """The catalogue of one file, made from buffers because `pa.array` imports pandas."""
    fields = {field.name: pa.nulls(1, field.type) for field in SCHEMA}
    for column, text in {"id": name.encode(), "location": location.encode()}.items():
        bounds = pa.py_buffer(struct.pack("2i", 0, len(text)))
        fields[column] = pa.StringArray.from_buffers(1, bounds, pa.py_buffer(text))
    return pa.table(fields)


def conform(table: pa.Table) -> pa.Table:
    """The columns of `SCHEMA`, then by name those others that are not empty."""
    present = {name: table[name] for name in sorted(table.column_names)}
    fields = {
        field.name: present.pop(field.name, pa.nulls(len(table))).cast(field.type)
        for field in SCHEMA
    }
    extra = {name: column for name, column in present.items() if column.null_count < len(table)}
    return pa.table(fields | extra)


def merge_spellings(table: pa.Table) -> tuple[pa.Table, dict[str, str]]:
    """One spelling for each genre, tag, artist and album; also the genres and tags replaced."""
    for name in ("artist", "album"):
        table = columns.put(table, name, respelled(table[name])[0])
    genres, replaced = respelled(table["genre"])
    lists = columns.whole(table["tags"])
    tags, replaced_tags = respelled(lists.values)
    if replaced_tags:
        merged = pa.ListArray.from_arrays(lists.offsets, tags)
        table = columns.put(table, "tags", columns.blanked(merged, lists.is_null()))
    return columns.put(table, "genre", genres), replaced_tags | replaced


def distinct(table: pa.Table, source: str) -> pa.Table:
    """Rows with distinct ids. An exact repeat is dropped; a contradiction is refused."""
    if not len(table):
        raise GenreRayError(f"{source} has no tracks")
    if len(table) > MAX_TRACKS:
        raise too_many(source)
    ids = columns.whole(table["id"])
    if len(ids.unique()) == len(ids):
        return table
    first = pc.index_in(ids, ids).to_numpy()
    is_repeat = first != np.arange(len(ids))
    repeats, originals = table.filter(is_repeat), table.take(first[is_repeat])
    for name in table.column_names:
        pairs = zip(originals[name].to_pylist(), repeats[name].to_pylist(), strict=True)
        for position, (one, other) in enumerate(pairs):
            if one != other:
                raise GenreRayError(
                    f"{source} lists {repeats['id'][position].as_py()!r} twice, with {name}"
                    f" {one!r} and {other!r}: keep one row, or give each its own id"
                )
    return table.filter(~is_repeat)


def too_many(source: str) -> GenreRayError:
    return GenreRayError(f"{source} has over {MAX_TRACKS:,} rows: split it into parts")


def seconds(text: str) -> float:
    """A time such as 90, 90.5, 90,5 or 0:01:30.5. ValueError says what is wrong with others."""
    whole, comma, fraction = text.partition(",")
    if comma and len(fraction) == 3 and whole != "0":
        raise ValueError("its comma could be a decimal or a thousands mark; write it with neither")
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":")]
    except ValueError:
        raise ValueError("write seconds, as in 90.5, or 1:30") from None
    if len(parts) > 3 or not all(0 <= part < math.inf for part in parts):
        raise ValueError("write seconds, 0 or more")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
