"""The predict stage: audio in, labels out."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import pyarrow as pa
from pydantic import Field

from genre_ray import storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import start_decoder
from genre_ray.corpus.settings import Cataloguing
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.stages.arguments import Overwrite, table_at
from genre_ray.stages.vectors import Reader, Sources, as_list, tabulate

if TYPE_CHECKING:
    from genre_ray.inference.model import Prediction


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
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> pa.Table:
    """One row a track: its label, or "unsure" below `threshold`, and the `top` likeliest."""
    start_decoder()
    from genre_ray.inference.model import load_model

    loaded, names, is_timeline = load_model(model), as_list(sources), timeline or bool(plot)
    job = f"predict {loaded.record['training']['label'].lower()}" + " --timeline" * is_timeline
    target = table_at(out, job, overwrite, names) if out else None
    ranked = partial(_ranked, loaded.classes, min(top, len(loaded.classes)), threshold)
    if not is_timeline:

        def to_row(row: Row) -> Row:
            found = loaded.prediction(row["id"], row["vector"], row["outcome"], row["detail"])
            return {"id": row["id"], "location": row["location"]} | ranked(found)

        reader = Reader(loaded.probabilities, loaded.extraction, loaded.record["weights"])
        return tabulate(
            reader,
            lambda rows: pa.Table.from_pylist([*map(to_row, rows)]),
            sources,
            target,
            cataloguing,
            resources,
        )

    if len(names) != 1:
        raise GenreRayError("a timeline is of one audio file at a time")
    loaded.extraction.chosen.prepare(trust_remote_code=resources.trust_remote_code)
    moments = loaded.timeline(names[0])
    table = pa.Table.from_pylist(
        [{"start": start, "end": end} | ranked(found) for start, end, found in moments]
    )
    if plot:
        from genre_ray.evaluation import plots

        shares = {
            name: [moment.prediction.probabilities.get(name, 0) for moment in moments]
            for name in loaded.classes
        }
        picture = plots.timeline([0, *(moment.end for moment in moments)], shares)
        plots.picture_at(plot, job, overwrite).write(picture)
    if target:
        target.write(tables.encoded(table, target.uri))
    return table


def _ranked(classes: list[str], top: int, threshold: float, prediction: "Prediction") -> Row:
    best: Sequence[tuple[str | None, float | None]] = [*prediction.probabilities.items()][:top]
    row: Row = {"label": prediction.label}
    if best and max(prediction.probabilities.values()) < threshold:
        row["label"] = "unsure"
        while row["label"] in map(str.casefold, classes):
            row["label"] = f"({row['label']})"
    for rank, (name, share) in enumerate(best or [(None, None)] * top, start=1):
        row |= {f"label_{rank}": name, f"probability_{rank}": share}
    return row | {"outcome": prediction.outcome, "detail": prediction.detail}
