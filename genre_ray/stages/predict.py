"""The predict stage: audio in, labels out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import pyarrow as pa
from pydantic import Field

from genre_ray import storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import start_decoder
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.stages.vectors import Reader, Sources, as_list, deliver, vectors

if TYPE_CHECKING:
    from genre_ray.inference.model import Model, Prediction


@cluster.ray_scope()
def predict(
    model: Annotated[storage.Uri, Field(description="a model folder")],
    sources: Sources,
    *,
    out: Annotated[
        storage.Uri | None, Field(description="write a .csv, .tsv, .jsonl or .parquet table")
    ] = None,
    top: Annotated[int, Field(ge=1, description="how many of the likeliest classes to give")] = 3,
    threshold: Annotated[
        float, Field(ge=0, le=1, description="say 'unsure' below this probability")
    ] = 0,
    timeline: Annotated[bool, Field(description="label one whole song over time")] = False,
    plot: Annotated[str | None, Field(description="draw the timeline into this .png")] = None,
    resources: Resources = Resources(),
) -> pa.Table:
    """One row a track: its label, or "unsure" below `threshold`, and the `top` likeliest."""
    start_decoder()
    from genre_ray.inference.model import load_model

    loaded = load_model(model)
    top = min(top, len(loaded.classes))
    if timeline or plot:
        return _timeline(loaded, as_list(sources), out, plot, top, threshold)
    reader = Reader(loaded.probabilities, loaded.extraction, loaded.record["weights"])
    with vectors(reader, sources, out, resources) as found:
        rows = [
            {"id": row["id"], "location": row["location"]}
            | _ranked(
                loaded.prediction("", row["vector"], row["outcome"], row["detail"]), top, threshold
            )
            for row in found
        ]
        return deliver(pa.Table.from_pylist(rows), out)


def _ranked(prediction: "Prediction", top: int, threshold: float) -> Row:
    best: Sequence[tuple[str | None, float | None]] = [*prediction.probabilities.items()][:top]
    is_unsure = best and max(prediction.probabilities.values()) < threshold
    row: Row = {"label": "unsure" if is_unsure else prediction.label}
    for rank, (name, share) in enumerate(best or [(None, None)] * top, start=1):
        row |= {f"label_{rank}": name, f"probability_{rank}": share}
    return row | {"outcome": prediction.outcome, "detail": prediction.detail}


def _timeline(
    model: "Model",
    sources: list[storage.Uri],
    out: storage.Uri | None,
    plot: str | None,
    top: int,
    threshold: float,
) -> pa.Table:
    if len(sources) != 1:
        raise GenreRayError("a timeline is of one audio file at a time")
    moments = model.timeline(sources[0])
    table = pa.Table.from_pylist(
        [
            {"start": start, "end": end} | _ranked(found, top, threshold)
            for start, end, found in moments
        ]
    )
    if out:
        tables.write_table(table, storage.absolute(out))
    if plot:
        from genre_ray.evaluation import plots

        shares = {
            name: [moment.prediction.probabilities.get(name, 0) for moment in moments]
            for name in model.classes
        }
        plots.save(plots.timeline([0, *(moment.end for moment in moments)], shares), plot)
    return table
