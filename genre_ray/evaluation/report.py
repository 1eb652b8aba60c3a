"""What an evaluation leaves: metrics.json, predictions.parquet and a self-contained report."""

import base64
import json
import platform
from functools import partial
from importlib.metadata import version
from itertools import chain
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa

from genre_ray import __version__, storage
from genre_ray.classifiers.task import HeldOut, Task
from genre_ray.corpus import tables
from genre_ray.evaluation.advice import next_steps
from genre_ray.evaluation.clips import clips_of
from genre_ray.evaluation.splits import Labelled
from genre_ray.wording import MEASURES, decimal, headline, listed, measured, percent

_LISTED_ROWS = 25
_LIBRARIES = ("ray", "torch", "numpy", "scikit-learn", "av")


def render(template: str, measure: str = "accuracy", **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("genre_ray.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        percent=percent, decimal=decimal, listed=listed, measured=partial(measured, measure)
    )
    environment.filters["png"] = lambda png: (
        "data:image/png;base64," + base64.b64encode(png).decode()
    )
    return environment.get_template(template).render(measure=MEASURES[measure], **values).encode()


def write_json(content: dict[str, Any], uri: str) -> None:
    storage.write(uri, json.dumps(content, indent=1, ensure_ascii=False).encode())


def write_results(
    root: str, metrics: dict[str, Any], data: Labelled, held_out: HeldOut, failures: pa.Table
) -> None:
    from genre_ray.evaluation import plots  # matplotlib is slow to import

    versions = {"genre-ray": __version__, "python": platform.python_version()}
    metrics = metrics | {"versions": versions | {name: version(name) for name in _LIBRARIES}}
    task = data.task
    decided = task.answers(held_out)
    predictions = _predictions(data, held_out, decided)
    tables.write_table(predictions, storage.join(root, "predictions.parquet"))
    sweep, wrong = metrics.get("sweep"), _most_wrong(task, held_out, decided, predictions)
    sets = [each["ids"] for each in metrics["label_conflicts"]] + metrics["duplicates"]
    named = [*(row["id"] for row in wrong), *chain(*sets[:_LISTED_ROWS])]
    page = render(
        "report.html",
        task.measure,
        figures="classes.html" if task.is_exclusive else "tags.html",
        metrics=metrics,
        headline=headline(metrics),
        curves=plots.learning_curves(held_out.histories) if any(held_out.histories) else None,
        sweep_plot=sweep
        and plots.sweep(sweep["trials"], {"raw features": sweep["baseline"]}, task.measure),
        wrong=wrong,
        clips=clips_of(named, data.tracks),
        next_steps=next_steps(metrics, data),
        failures=failures.slice(0, 4 * _LISTED_ROWS).to_pylist(),
    )
    storage.write(storage.join(root, "report.html"), page)
    write_json(metrics, storage.join(root, "metrics.json"))


def _most_wrong(
    task: Task, held_out: HeldOut, decided: np.ndarray, predictions: pa.Table
) -> list[dict[str, Any]]:
    """The rows that were most surely given a label that they lack."""
    is_wrong = task.membership(decided) > task.membership(held_out.targets)
    shares = held_out.probabilities * is_wrong
    worst = np.argsort(-shares.max(1), kind="stable")[:_LISTED_ROWS]
    return [
        row | {"wrong": task.classes[own.argmax()], "certainty": own.max()}
        for row, own in zip(predictions.take(worst).to_pylist(), shares[worst], strict=True)
        if own.any()
    ]


def _predictions(data: Labelled, held_out: HeldOut, decided: np.ndarray) -> pa.Table:
    task, shares = data.task, held_out.probabilities
    tracks = data.tracks.select(["id", "location", "artist", "title"]).take(held_out.positions)
    columns = {
        "fold": held_out.fold,
        "label": task.names(held_out.targets),
        "predicted": task.names(decided),
        "probability": shares.max(1),
    } | {f"p_{name}": shares[:, n] for n, name in enumerate(task.classes)}
    return pa.table(dict(zip(tracks.column_names, tracks.columns, strict=True)) | columns)
