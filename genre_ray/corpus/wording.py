"""Counts and short lists, for messages."""

from collections import Counter
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some(names: Iterable[str], most: int = 4) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def tally(counts: Counter[str], most: int) -> str:
    return some((f"{name}: {count:,}" for name, count in counts.most_common()), most)
