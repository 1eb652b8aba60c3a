"""Several labels in one cell, and the family that each tag belongs to."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from genre_ray.corpus import columns
from genre_ray.corpus.spelling import spelling_key
from genre_ray.corpus.vocabulary import is_genre

GENRE = "genre"
FAMILY_MARK = "---"

_SEPARATOR = re.compile(r"[;|\0]|\\\\|\\?␀")  # the last ones are Mp3tag's and beets's


def tag(family: str, name: str) -> str:
    """As MTG-Jamendo writes it, `instrument---piano`, except that a genre stands alone."""
    return name if family == GENRE else family + FAMILY_MARK + name


def family_and_name(text: str) -> tuple[str, str]:
    family, mark, name = text.partition(FAMILY_MARK)
    return (family, name) if mark and family and name else (GENRE, text)


def genres_among(tags: Iterable[str]) -> list[str]:
    return [name for family, name in map(family_and_name, tags) if family.lower() == GENRE]


def sole(genres: Iterable[str | None]) -> str | None:
    """The one genre among these, or None: the first of several would be arbitrary."""
    names = distinct(filter(None, genres))
    return names[0] if len(names) == 1 else None


def split_cells(cells: columns.Column, *, commas: bool | None = None) -> pa.Array:
    """Each cell's labels, as a list. `commas` says if commas separate them; None finds out.

    They do if a part comes in several labels, or if all of a label's parts are known genres.
    "Folk, World, & Country" is one label even so.
    """
    if commas is None:
        unique = cells.drop_null().unique().to_pylist()
        labels = {spelling_key(label): label for cell in unique for label in _split(cell)}
        parted = list(map(_between_commas, labels.values()))
        uses = Counter(spelling_key(part) for parts in parted for part in parts)
        commas = any(
            any(uses[spelling_key(part)] > 1 for part in parts) or all(map(is_genre, parts))
            for parts in parted
            if len(parts) > 1
        )

    def split(cell: str) -> list[str]:
        labels = _split(cell)
        return distinct(
            [p for label in labels for p in _between_commas(label)] if commas else labels
        )

    return columns.mapped(cells, split, pa.list_(pa.string())).fill_null([])


def _split(cell: str) -> list[str]:
    parts = _SEPARATOR.split(cell)
    if cell.startswith("[") and cell.endswith("]"):  # a list, as pandas writes one
        with suppress(ValueError, SyntaxError, TypeError):
            parts = list(map(str, ast.literal_eval(cell)))
    return [label for part in parts if (label := part.strip())]


def _between_commas(label: str) -> list[str]:
    if re.search(r", *(&|and )|\d,\d", label):
        return [label]
    return [name for part in label.split(",") if (name := part.strip())]


def distinct(labels: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for label in labels:
        first.setdefault(spelling_key(label), label)
    return list(first.values())
