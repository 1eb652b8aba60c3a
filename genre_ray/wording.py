"""Figures and lists, as messages and reports give them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}%"


def decimal(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


MEASURES = {"accuracy": "accuracy", "roc_auc": "ROC-AUC", "pr_auc": "PR-AUC", "f1": "F1"}


def measured(measure: str, value: float | None) -> str:
    """Each of `MEASURES` as the field writes it."""
    return percent(value) if measure == "accuracy" else decimal(value)


def headline(metrics: dict[str, Any]) -> str:
    return f"{metrics['split_description']}: {metrics['headline']}"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some(names: Iterable[str], most: int = 4) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def listed(label: str | list[str]) -> str:
    """A class, or a track's tags."""
    return label if isinstance(label, str) else ", ".join(label)


def tally(counts: Counter[str], most: int) -> str:
    return some((f"{name}: {count:,}" for name, count in counts.most_common()), most)


def first_line(error: Exception) -> str:
    """Of another library's error, which can run to many."""
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]


def label_options(label: str, multi_label: bool) -> str:
    """What follows --label."""
    return label + " --multi-label" * (multi_label and label.lower() != "tags")
