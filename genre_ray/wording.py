"""Figures and lists, as messages and reports give them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}%"


def headline(metrics: dict[str, Any]) -> str:
    return f"{metrics['split_description']}: {metrics['headline']}"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some(names: Iterable[str], most: int = 4) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def tally(counts: Counter[str], most: int) -> str:
    return some((f"{name}: {count:,}" for name, count in counts.most_common()), most)


def first_line(error: Exception) -> str:
    """Of another library's error, which can run to many."""
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
