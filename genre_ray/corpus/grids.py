"""From rows of cells, as text and spreadsheets hold them, to named columns of text."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray.corpus import columns, file_kinds, tables
from genre_ray.errors import GenreRayError

LINE = " line"
"""The column of line numbers. No header can have this name, since headers are stripped."""

HEADER_SEARCH_ROWS = 50
TOTAL = re.compile(r"(grand |sub-?)?totals?\b.*|sum|summe|gesamt|count", re.IGNORECASE)


class UnknownSourceError(GenreRayError):
    """The file is not audio, and not a table with the columns that are sought."""


class Header(NamedTuple):
    """How to recognise a header: it has one of `required`, and the more of `known` the better."""

    required: Sequence[str]
    known: Collection[str]

    def score(self, cells: Iterable[str]) -> int:
        keys = set(map(column_key, cells))
        return len(keys & {*self.required, *self.known}) if keys & set(self.required) else 0

    def find(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The best of the rows that come before any track."""
        scores = []
        for cells in rows[:HEADER_SEARCH_ROWS]:
            if any(file_kinds.ending(cell.strip()) in file_kinds.AUDIO for cell in cells):
                break
            scores.append(self.score(cells))
        return scores.index(max(scores)) if any(scores) else None

    def not_in(self, uri: str) -> UnknownSourceError:
        names = " or ".join(self.required[:3])
        return UnknownSourceError(f"{uri} has no column named {names}: add or correct its header")


class Rows(NamedTuple):
    cells: pa.ListArray  # rows may differ in length
    lines: np.ndarray


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def column_names(rows: Sequence[Sequence[str]], position: int) -> tuple[list[str], int]:
    """The names in the header at `position`, and the position of the first row of values.

    pandas writes a header of two levels, such as FMA's, in three rows: the groups, the names,
    and the name of the index alone.
    """
    names = [cell.strip() for cell in rows[position]]
    if 0 < position < len(rows) - 1 and not names[0]:
        groups, (index, *rest) = rows[position - 1], rows[position + 1] or [""]
        if index and not any(rest) and len(groups) == len(names) and all(groups[1:]):
            return [index, *map(" ".join, zip(groups[1:], names[1:], strict=True))], position + 2
    return names, position + 1


def to_columns(uri: str, names: list[str], batches: Iterable[Rows]) -> pa.Table:
    """Stripped text, null where empty. Cells past the header join a last `tags` column."""
    named = {position: name for position, name in enumerate(names) if name}
    check_names(uri, named.values())
    last = max(named)
    empty = Rows(pa.array([], pa.list_(pa.string())), np.zeros(0, int))
    parts = []
    for cells, lines in (rows for group in ([empty], batches) for rows in group):
        values, bounds = cleaned(cells.values), cells.offsets.to_numpy()
        starts, widths = bounds[:-1], np.diff(bounds)
        part = {
            name: values.take(pa.array(starts + position, mask=widths <= position))
            for position, name in named.items()
        }
        if (widths > last + 1).any():
            rows = pa.ListArray.from_arrays(bounds, values.fill_null(""))
            if column_key(named[last]) == "tags":
                tags = pc.binary_join(pc.list_slice(rows, last), tables.LIST_SEPARATOR)
                part[named[last]] = cleaned(pc.utf8_trim(tags, tables.LIST_SEPARATOR))
            else:
                surplus = pc.binary_join(pc.list_slice(rows, len(names)), "")
                if (row := columns.first_true(pc.not_equal(surplus, ""))) is not None:
                    raise GenreRayError(
                        f"{uri}, line {lines[row]}: {widths[row]} cells under {len(names)}"
                        " columns; put quotes around values that contain the separator"
                    )
        parts.append(pa.table(part | {LINE: lines}))
    return pa.concat_tables(parts)


def check_names(uri: str, names: Iterable[str]) -> None:
    keys = [column_key(name) for name in names]
    if len(set(keys)) < len(keys):
        repeated = next(key for key in keys if keys.count(key) > 1)
        raise GenreRayError(f"{uri} has two columns named {repeated!r}: rename or delete one")


def cleaned(texts: columns.Column) -> pa.Array:
    stripped = pc.utf8_trim_whitespace(texts)
    return columns.blanked(stripped, pc.equal(stripped, ""))
