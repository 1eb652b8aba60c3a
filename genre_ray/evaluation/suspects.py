"""What an audit lists, as the rows of its tables."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray.classifiers.task import HeldOut
from genre_ray.corpus.catalog import Row
from genre_ray.evaluation.splits import Labelled

_NAMING = ["id", "location", "artist", "title"]

COLUMNS = {
    "mislabels": [*_NAMING, "label", "suggested", "doubt"],
    "conflicts": ["recording", *_NAMING, "label"],
    "copies": ["recording", *_NAMING],
    "bad_files": ["id", "location", "outcome", "detail"],
    "accidents": ["property", "score", "guessing", "above_chance"],
}


def copies(tracks: pa.Table, groups: np.ndarray) -> list[Row]:
    """Those of one recording follow each other, and share a number from 1."""
    positions = np.flatnonzero(np.bincount(groups)[groups] > 1)
    positions = positions[np.argsort(groups[positions], kind="stable")]
    numbers = 1 + np.unique(groups[positions], return_inverse=True)[1]
    rows = tracks.select(_NAMING).take(positions).to_pylist()
    return [{"recording": int(number)} | row for number, row in zip(numbers, rows, strict=True)]


def conflicts(copied: list[Row], data: Labelled) -> list[Row]:
    torn = (zip(each["ids"], each["labels"], strict=True) for each in data.conflicts())
    labels = {name: label for own in torn for name, label in own}
    return [row | {"label": labels[row["id"]]} for row in copied if row["id"] in labels]


def mislabels(data: Labelled, held_out: HeldOut) -> list[Row]:
    """Tracks that are given a label they lack by a model that never heard them, surest first.

    The doubt is that label's probability, less that of the track's own if it can have only one.
    """
    task, shares = data.task, held_out.probabilities
    has = task.membership(held_out.targets)
    others = shares * (task.membership(task.answers(held_out)) > has)
    doubts = others.max(1) - (shares * has).sum(1) * task.is_exclusive
    order = np.argsort(-doubts, kind="stable")
    order = order[others.any(1)[order]]
    rows = data.tracks.select(_NAMING).take(held_out.positions[order]).to_pylist()
    return [
        row | {"label": label, "suggested": task.classes[others[n].argmax()], "doubt": doubts[n]}
        for row, label, n in zip(rows, task.names(held_out.targets[order]), order, strict=True)
    ]


def bad_files(index: pa.Table) -> list[Row]:
    """Those that failed, and then those that were used in spite of something."""
    rows = index.filter(pc.field("detail").is_valid()).select(COLUMNS["bad_files"]).to_pylist()
    return sorted(rows, key=lambda row: row["outcome"] == "ok")


def accidents(record: dict[str, Any] | None) -> list[Row]:
    names = ("sample_rate", "codec", "bit_rate", "seconds", "together")
    return [
        {"property": name, "score": record[name], "guessing": record["guessing"]}
        | {"above_chance": name in record["above_chance"]}
        for name in names
        if record
    ]
