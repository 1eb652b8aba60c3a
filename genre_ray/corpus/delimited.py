"""CSV and its kin, as people and programs save them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray.corpus import columns, grids, tables, texts
from genre_ray.corpus.grids import Header, Rows
from genre_ray.errors import GenreRayError

_DELIMITERS = "\t,;|"
_BATCH_ROWS = 50_000
_BATCH_CELLS = 250_000
_LONGEST_CELL = 1 << 30


def read_delimited(uri: str, content: bytes, header: Header) -> pa.Table | None:
    """The cells under the header, or None if there is no header."""
    csv.field_size_limit(_LONGEST_CELL)  # lyrics and biographies pass the default
    top = list(islice(io.BytesIO(content), grids.HEADER_SEARCH_ROWS))
    readings = {
        delimiter: [
            next(csv.reader([line.decode()], delimiter=delimiter, skipinitialspace=True))
            for line in top
        ]
        for delimiter in _DELIMITERS
    }
    found = [
        (header.score(rows[position]), len(rows[position]), delimiter, position)
        for delimiter, rows in readings.items()
        if (position := header.find(rows)) is not None
    ]
    if not found:
        return None
    *_, delimiter, position = max(found, key=lambda reading: reading[:2])
    names, start = grids.column_names(readings[delimiter], position)
    body = content[sum(map(len, top[:start])) :]
    is_plain = b'"' not in body or _quotes_are_text(body, delimiter, names)
    batches = _split(body, delimiter, start) if is_plain else _parsed(uri, body, delimiter, start)
    return grids.to_columns(uri, names, map(_unescaped, batches))


def _quotes_are_text(body: bytes, delimiter: str, names: list[str]) -> bool:
    """iTunes and Mp3tag quote nothing, so a title such as `"Heroes" (Live)` stands as it is."""
    has_titles = {"name", "title"} & set(map(grids.column_key, names))
    if delimiter not in "\t;" or not has_titles or len(names) < 3:
        return False
    has_loose_quote = False
    for cells, _ in _split(body, delimiter, 0):
        # A quoted separator or line break leaves a line of another width.
        uneven = cells.filter(cells.value_lengths().to_numpy() != len(names))
        if pc.match_substring(uneven.flatten(), '"').true_count:
            return False
        opened = cells.values.filter(pc.starts_with(cells.values, '"'))
        has_loose_quote |= pc.match_substring_regex(opened, '^"([^"]|"")*"$').false_count > 0
    return has_loose_quote


def _split(body: bytes, delimiter: str, lines_above: int) -> Iterator[Rows]:
    lines = texts.split_lines(body)
    for start in range(0, len(lines), _BATCH_ROWS):
        cells = pc.split_pattern(lines.slice(start, _BATCH_ROWS), delimiter)
        numbers = lines_above + start + 1 + np.arange(len(cells))
        yield Rows(cells.cast(pa.list_(pa.string())), numbers)


def _parsed(uri: str, body: bytes, delimiter: str, lines_above: int) -> Iterator[Rows]:
    lines = io.TextIOWrapper(io.BytesIO(body), "utf-8")
    # Strict, or a stray quote would silently swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    cells: list[str] = []
    bounds, ends = [0], [0]
    try:
        for row in reader:
            cells += row
            bounds.append(len(cells))
            ends.append(reader.line_num)
            if len(cells) > _BATCH_CELLS:
                yield _rows(cells, bounds, ends, lines_above)
                cells, bounds, ends = [], [0], ends[-1:]
    except csv.Error as error:
        line = lines_above + ends[-1] + 1
        raise GenreRayError(f"{uri}, line {line}: check its quotes ({error})") from None
    yield _rows(cells, bounds, ends, lines_above)


def _rows(cells: list[str], bounds: list[int], ends: list[int], lines_above: int) -> Rows:
    rows = pa.ListArray.from_arrays(bounds, pa.array(cells, pa.string()))
    return Rows(rows, np.array(ends[:-1], int) + lines_above + 1)


def _unescaped(rows: Rows) -> Rows:
    """Without the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    values = columns.amended(
        rows.cells.values,
        pc.starts_with(rows.cells.values, "'"),
        lambda cell: cell[1:] if tables.FORMULA.match(cell) else cell,
    )
    return Rows(pa.ListArray.from_arrays(rows.cells.offsets, values), rows.lines)
