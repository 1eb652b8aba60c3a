"""The predict command's output: tracks or a timeline, as a table, JSON lines or a picture."""

import pyarrow as pa

from genre_ray import storage
from genre_ray.cli import arguments
from genre_ray.cli.terminal import Terminal
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError
from genre_ray.models.model import load_model
from genre_ray.stages.prediction import predict, ranked
from genre_ray.stages.settings import Resources


def predict_command(terminal: Terminal, own: arguments.Predict, resources: Resources) -> None:
    if own.timeline or own.plot:
        table = _timeline(own)
    else:
        table = predict(
            own.model,
            own.sources,
            out=own.out,
            top=own.top,
            threshold=own.threshold,
            resources=resources,
        )
    if own.as_json:
        terminal.close()
        terminal.output.writelines(tables.json_lines(table))
    elif not own.out:
        first = "id" if "id" in table.column_names else "start"
        rows = ([row[first], row["label"] or "–", _likeliest(row)] for row in table.to_pylist())
        terminal.table(["track" if first == "id" else "seconds", "label", "likeliest"], rows)
    require_any_result(table)


def require_any_result(table: pa.Table) -> None:
    """Some bad files in a batch are routine. Nothing but bad files is a failure."""
    if "ok" not in table["outcome"].to_pylist():
        raise GenreRayError(f"no track could be used; the first is {table['outcome'][0]}")


def _likeliest(row: Row) -> str:
    if row["outcome"] != "ok":
        return ": ".join(filter(None, [row["outcome"], row["detail"]]))
    ranks = [key.removeprefix("label_") for key in row if key.startswith("label_")]
    return ", ".join(f"{row[f'label_{rank}']} {row[f'probability_{rank}']:.0%}" for rank in ranks)


def _timeline(own: arguments.Predict) -> pa.Table:
    if len(own.sources) != 1:
        raise GenreRayError("a timeline is of one audio file at a time")
    model = load_model(own.model)
    moments = model.timeline(own.sources[0])
    top = min(own.top, len(model.classes))
    table = pa.Table.from_pylist(
        [
            {"start": start, "end": end} | ranked(found, top, own.threshold)
            for start, end, found in moments
        ]
    )
    if own.out:
        tables.write_table(table, storage.absolute(own.out))
    if own.plot:
        from genre_ray.evaluation import plots

        shares = {
            name: [m.prediction.probabilities.get(name, 0) for m in moments]
            for name in model.classes
        }
        plots.save(plots.timeline([0, *(moment.end for moment in moments)], shares), own.plot)
    return table
