"""When two labels are the same label."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

import pyarrow as pa

from genre_ray.corpus import columns

_LETTER = r"[^\W\d_]"
_AND = re.compile(r"(?<=\w)( ?& ?|[ _-]and[ _-]| ?['’]n['’] ?)(?=\w)")
# Only marks inside a word or phrase go, so C#, A-, -1 and 1.5 keep theirs.
_JOINT = re.compile(
    rf"(?<={_LETTER})([ _\-‐–./+'’]+(?={_LETTER})|[ _-](?=\d)|\.$)|(?<=\d)[ _'’-](?={_LETTER})"
)


@lru_cache(maxsize=65536)
def spelling_key(label: str) -> str:
    """Equal for "Hip-Hop", "hip hop" and "hiphop", and for "R&B" and "RnB"."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return _JOINT.sub("", _AND.sub("n", text))


def one_spelling(values: list[str | None]) -> list[str | None]:
    """Replace each value by the commonest of those that share its `spelling_key`."""
    chosen = _commonest(Counter(filter(None, values)))
    return [chosen[value] if value else None for value in values]


def respelled(column: columns.Column) -> tuple[pa.Array, dict[str, str]]:
    """As `one_spelling`, and what became of each spelling that was replaced."""
    chosen = _commonest(columns.counts(column))
    replaced = {old: new for old, new in chosen.items() if old != new}
    if not replaced and "" not in chosen:
        return columns.whole(column), {}
    return columns.mapped(column, lambda value: chosen[value] or None), replaced


def _commonest(counts: Counter[str]) -> dict[str, str]:
    by_key: dict[str, str] = {}
    return {
        value: by_key.setdefault(spelling_key(value), value) for value, _ in counts.most_common()
    }
