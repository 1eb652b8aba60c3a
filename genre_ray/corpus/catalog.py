"""The catalogue: one row a track, whatever it was read from."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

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


def collect(rows: Iterable[Row], source: str) -> list[Row]:
    """Rows with distinct ids. An exact repeat is dropped; a contradiction is refused."""
    by_id: dict[str, Row] = {}
    for row in rows:
        if by_id.setdefault(row["id"], row) != row:
            raise GenreRayError(f"{source} lists {row['id']!r} twice, with different values")
        if len(by_id) > MAX_TRACKS:
            raise GenreRayError(f"{source} has over {MAX_TRACKS:,} tracks: split it into parts")
    if not by_id:
        raise GenreRayError(f"{source} has no tracks")
    return list(by_id.values())


def to_table(rows: list[Row], schema: pa.Schema = SCHEMA) -> pa.Table:
    """Rows as a table in which "Rock" and "rock " are one genre; so too artists and albums."""
    extra = sorted(set().union(*rows) - set(schema.names))
    table = pa.Table.from_pylist(
        rows, pa.schema([*schema, *((name, pa.string()) for name in extra)])
    )
    for name in ("genre", "artist", "album"):
        merged = pa.array(one_spelling(table[name].to_pylist()), pa.string())
        table = table.set_column(table.column_names.index(name), name, merged)
    return table


def one_spelling(values: list[str | None]) -> list[str | None]:
    """Replace values that differ only in case, spacing or Unicode form by the commonest."""
    chosen: dict[str, str] = {}
    spelling = {}
    for value, _ in Counter(filter(None, values)).most_common():
        key = " ".join(unicodedata.normalize("NFC", value).casefold().split())
        spelling[value] = chosen.setdefault(key, value)
    return [spelling[value] if value else None for value in values]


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
