"""Figures and lists, as messages and reports give them."""

from collections.abc import Sequence
from typing import Any


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}%"


def headline(metrics: dict[str, Any]) -> str:
    return f"{metrics['split_description']}: {metrics['headline']}"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
