"""CSV, TSV, JSON lines and Parquet files, as people save them and as spreadsheets open them."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from genre_ray import storage
from genre_ray.errors import GenreRayError

READABLE = (".csv", ".tsv", ".txt", ".parquet")
WRITABLE = (".csv", ".tsv", ".jsonl", ".parquet")
LIST_SEPARATOR = "|"

_HEADER_SEARCH_LINES = 50
# A spreadsheet runs such a cell as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def suffix(uri: str) -> str:
    return PurePosixPath(uri).suffix.lower()


def read_text(uri: str) -> str:
    try:
        return storage.read(uri).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise GenreRayError(f"{uri} is not UTF-8 text: save it as 'CSV UTF-8'") from None


def read_rows(
    uri: str, *, required: str, aliases: Mapping[str, str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number and its non-empty cells, by lower-case column name.

    The header is the first line that names the `required` column. An alias stands for its
    column unless the table has that column too. Cells past the header join a last `tags` column.
    """
    lines = (
        _parquet_lines(uri) if suffix(uri) == ".parquet" else _text_lines(uri, required, aliases)
    )
    names = _column_names(next(lines, (0, []))[1], aliases)
    if required not in names:
        accepted = [alias for alias, name in aliases.items() if name == required]
        raise GenreRayError(f"{uri} has no column named {' or '.join([*accepted[:2], required])}")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise GenreRayError(f"{uri} has two columns named {repeated[0]!r}")
    for number, raw in lines:
        cells = [cell.strip() for cell in raw]
        if any(surplus := cells[len(names) :]):
            if names[-1] != "tags":
                raise GenreRayError(
                    f"{uri}, line {number}: {len(cells)} cells under {len(names)} columns;"
                    " put quotes around values that contain the separator"
                )
            cells[len(names) - 1] = LIST_SEPARATOR.join([cells[len(names) - 1], *surplus])
        row = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
        if row and not (row.get(required, "").lower() in (required, *aliases) and len(row) > 1):
            yield number, row  # unless it is the header again, as where two files were joined


def check_writable(uri: str) -> None:
    if suffix(uri) not in WRITABLE:
        raise GenreRayError(f"{uri} must end in one of {', '.join(WRITABLE)}")
    storage.check_access(uri)


def write_table(table: pa.Table, uri: str) -> None:
    """Write in the format that the name ends in."""
    check_writable(uri)
    if suffix(uri) == ".parquet":
        sink = io.BytesIO()
        pq.write_table(table, sink, compression="zstd")
        storage.write(uri, sink.getvalue())
    elif suffix(uri) == ".jsonl":
        storage.write(uri, "".join(json_lines(table)).encode())
    else:
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t" if suffix(uri) == ".tsv" else ",")
        writer.writerow(map(_inert, table.column_names))
        for batch in table.to_batches(4096):
            writer.writerows(map(_inert, row.values()) for row in batch.to_pylist())
        storage.write(uri, text.getvalue().encode())


def json_lines(table: pa.Table) -> Iterator[str]:
    for batch in table.to_batches(4096):
        yield from (json.dumps(row, ensure_ascii=False) + "\n" for row in batch.to_pylist())


def _inert(value: Any) -> Any:
    if not isinstance(value, str | list):
        return value
    text = _as_text(value)
    return "'" + text if _FORMULA.match(text) else text


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(str, value))
    return "" if value is None or value != value else str(value)


def _column_names(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
    for alias, name in aliases.items():
        if alias in names and name not in names:
            names[names.index(alias)] = name
    return names


def _parquet_lines(uri: str) -> Iterator[tuple[int, list[str]]]:
    try:
        table = pq.ParquetFile(pa.BufferReader(storage.read(uri))).read()
    except pa.ArrowException:
        raise GenreRayError(f"{uri} is not a readable Parquet file") from None
    yield 0, table.column_names
    columns = ([_as_text(value) for value in column.to_pylist()] for column in table.columns)
    yield from enumerate(map(list, zip(*columns, strict=True)), start=1)


def _text_lines(
    uri: str, required: str, aliases: Mapping[str, str]
) -> Iterator[tuple[int, list[str]]]:
    """The header and what follows it, split by whichever separator makes the widest header."""
    text = io.StringIO(read_text(uri), newline="")
    number = 0
    try:
        for number, line in enumerate(islice(text, _HEADER_SEARCH_LINES), start=1):
            readings = {
                d: next(csv.reader([line], delimiter=d, skipinitialspace=True)) for d in ",;\t|"
            }
            delimiter = max(readings, key=lambda d: len(readings[d]))
            if required in _column_names(readings[delimiter], aliases):
                yield number, readings[delimiter]
                break
        else:
            return
        # Strict, or a stray quote would silently swallow the rows after it.
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
        first = number
        for cells in reader:
            number = first + reader.line_num
            yield number, [c[1:] if c[:1] == "'" and _FORMULA.match(c) else c for c in cells]
    except csv.Error as error:
        raise GenreRayError(f"{uri}, line {number + 1}: check its quotes ({error})") from None
