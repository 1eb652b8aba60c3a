"""Writing CSV, TSV, JSON lines and Parquet files, safe for a spreadsheet to open."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from genre_ray import storage
from genre_ray.errors import GenreRayError

WRITABLE = (".csv", ".tsv", ".jsonl", ".parquet")
LIST_SEPARATOR = "|"
_DELIMITERS = {".csv": ",", ".tsv": "\t"}

# A spreadsheet runs such a cell as a formula, unless an apostrophe comes first.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


def suffix(uri: str) -> str:
    return PurePosixPath(uri).suffix.lower()


def check_writable(uri: str) -> None:
    if suffix(uri) not in WRITABLE:
        raise GenreRayError(f"{uri} must end in one of {', '.join(WRITABLE)}")
    storage.check_access(uri)


def write_table(table: pa.Table, uri: str) -> None:
    check_writable(uri)
    storage.write(uri, encoded(table, uri))


def encoded(table: pa.Table, uri: str) -> bytes:
    """In the format that the name ends in."""
    if suffix(uri) == ".parquet":
        sink = io.BytesIO()
        pq.write_table(table, sink, compression="zstd")
        return sink.getvalue()
    if suffix(uri) == ".jsonl":
        return "".join(json_lines(table)).encode()
    text = io.StringIO()
    writer = csv.writer(text, delimiter=_DELIMITERS[suffix(uri)])
    writer.writerow(map(_inert, table.column_names))
    for batch in table.to_batches(4096):
        writer.writerows(map(_inert, row.values()) for row in batch.to_pylist())
    return text.getvalue().encode()


def read_back(uri: str, names: list[str]) -> list[dict[str, Any]]:
    """Some columns of a table that `encoded` made."""
    content = storage.read(uri)
    if suffix(uri) == ".parquet":
        return pq.ParquetFile(pa.BufferReader(content)).read(names).to_pylist()
    text = io.StringIO(content.decode(), newline="")
    is_json = suffix(uri) == ".jsonl"
    rows = (
        map(json.loads, text)
        if is_json
        else csv.DictReader(text, delimiter=_DELIMITERS[suffix(uri)])
    )
    return [{name: row[name] for name in names} for row in rows]


def json_lines(table: pa.Table) -> Iterator[str]:
    for batch in table.to_batches(4096):
        yield from (json.dumps(row, ensure_ascii=False) + "\n" for row in batch.to_pylist())


def _inert_column(column: pa.Array) -> list[Any]:
    is_safe = column.null_count == len(column) or (
        column.type == pa.string()
        and not pc.match_substring_regex(column, "^" + FORMULA.pattern).true_count
    )
    return column.to_pylist() if is_safe else list(map(_inert, column.to_pylist()))


def _inert(value: Any) -> Any:
    if not isinstance(value, str | list):
        return value
    text = as_text(value)
    return "'" + text if FORMULA.match(text) else text


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(str, value))
    return "" if value is None or value != value else str(value)
