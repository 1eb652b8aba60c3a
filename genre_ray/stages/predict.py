"""The predict stage: audio in, labels out."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import pyarrow as pa
from pydantic import Field

from genre_ray import progress, storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import start_decoder
from genre_ray.corpus.settings import Cataloguing
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.inference.judging import Judge
from genre_ray.inference.predictions import NOT_MUSIC, Prediction, Timeline
from genre_ray.inference.settings import Judging
from genre_ray.stages.arguments import Overwrite, table_at
from genre_ray.stages.vectors import Reader, Sources, as_list, catalog_of, tabulate

if TYPE_CHECKING:
    from genre_ray.classifiers.task import Task

_ROWS_AT_ONCE = 1000  # as Python's objects, a row of tags takes ten times the memory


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
        float,
        Field(ge=0, le=1, description="say 'unsure' below this; for tags, replace their own"),
    ] = 0,
    timeline: Annotated[bool, Field(description="label whole songs over time, every 5 s")] = False,
    segments: Annotated[bool, Field(description="a timeline with one row a segment")] = False,
    plot: Annotated[str | None, Field(description="draw the timelines into this .png")] = None,
    judging: Judging = Judging(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> pa.Table:
    """One row a track: its label, or "unsure" below `threshold`, and the `top` likeliest.

    A model of tags gives those over their thresholds, and every tag's probability.
    """
    start_decoder()
    from genre_ray.inference.model import load_model

    loaded, is_timeline = load_model(model), timeline or segments or bool(plot)
    judge = Judge(loaded, judging.for_timeline() if is_timeline else judging)
    job = f"predict {loaded.record['training']['label'].lower()}" + " --timeline" * is_timeline
    target = table_at(out, job, overwrite, as_list(sources)) if out else None
    scores = partial(_ranked, loaded.classes, min(top, len(loaded.classes)), threshold)
    if not loaded.classifier.task.is_exclusive:
        scores = partial(_tagged, {name: f"p_{name}" for name in loaded.classes}, threshold)
    catalog = catalog_of(sources, cataloguing)
    draw = _drawer(plot, job, overwrite, len(catalog)) if plot else None

    def to_row(found: Prediction) -> Row:
        screened = {"musicality": found.musicality} if judge.screen else {}
        return scores(found) | screened | {"outcome": found.outcome, "detail": found.detail}

    def of_tracks(tracks: list[Row]) -> pa.Table:
        rows = (_named(track) | to_row(judge.prediction(track, track["rows"])) for track in tracks)
        return _joined(iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), []))

    def of_timelines(tracks: list[Row]) -> pa.Table:
        timelines = (judge.timeline(track, track["rows"]) for track in tracks)
        if draw:
            draw(drawn := list(timelines), loaded.classifier.task)
            timelines = (each for each in drawn)
        return _joined(
            _moments(track, each, to_row, segments)
            for track, each in zip(tracks, timelines, strict=True)
        )

    key = [job, judge.identity()]
    reader = Reader(judge.timeline_rows if is_timeline else judge.track_rows, judge.extraction, key)
    table = tabulate(reader, of_timelines if is_timeline else of_tracks, catalog, target, resources)
    if target and not is_timeline and (count := table["outcome"].to_pylist().count(NOT_MUSIC)):
        progress.say(f"  {count:,} {NOT_MUSIC}, with no label; --assume-music gives them one")
    return table


def _joined(parts: Iterable[list[Row]]) -> pa.Table:
    tables = map(pa.Table.from_pylist, parts)
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


def _named(track: Row) -> Row:
    return {"id": track["id"], "location": track["location"]}


def _moments(
    track: Row, timeline: Timeline, to_row: Callable[[Prediction], Row], by_segment: bool
) -> list[Row]:
    """One row a step or a segment. A track that could not be used has one row, with the cause."""

    def answer(prefix: str, prediction: Prediction) -> Row:
        name, value = next(iter(to_row(prediction).items()))
        return {f"{prefix}_{name}": value}

    def row(start: float | None, end: float | None, found: Prediction, number: int | None) -> Row:
        segment = timeline.segments[number - 1].prediction if number else found
        found = found._replace(detail=found.detail or track["detail"])
        own = _named(track) | {"start": start, "end": end} | to_row(found)
        return own | {"segment": number} | answer("segment", segment) | overall

    overall = answer("overall", timeline.overall)
    starts = [segment.start for segment in timeline.segments]
    moments = timeline.segments if by_segment else timeline
    rows = [row(*moment, bisect_right(starts, moment.start)) for moment in moments]
    return rows or [row(None, None, timeline.overall, None)]


def _drawer(
    uri: str, job: str, overwrite: bool, tracks: int
) -> Callable[[list[Timeline], Task], None]:
    """Refuses now what could not be drawn or written later."""
    from genre_ray.evaluation import plots, timelines

    if tracks > timelines.MOST_TRACKS:
        raise GenreRayError(
            f"--plot draws at most {timelines.MOST_TRACKS} tracks, not {tracks:,}: name fewer, or"
            " give --timeline for the table alone"
        )
    picture = plots.picture_at(uri, job, overwrite)

    def draw(found: list[Timeline], task: Task) -> None:
        drawn = timelines.picture if task.is_exclusive else timelines.tag_picture
        if usable := [timeline for timeline in found if timeline]:
            picture.write(drawn(usable, task.classes))

    return draw


def _ranked(classes: list[str], top: int, threshold: float, prediction: Prediction) -> Row:
    best: Sequence[tuple[str | None, float | None]] = [*prediction.probabilities.items()][:top]
    row: Row = {"label": prediction.label}
    if prediction.outcome == "ok" and max(prediction.probabilities.values()) < threshold:
        row["label"] = "unsure"
        while row["label"] in map(str.casefold, classes):
            row["label"] = f"({row['label']})"
    for rank, (name, share) in enumerate(best or [(None, None)] * top, start=1):
        row |= {f"label_{rank}": name, f"probability_{rank}": share}
    return row


def _tagged(columns: dict[str, str], threshold: float, prediction: Prediction) -> Row:
    shares, tags = prediction.probabilities, prediction.label
    if threshold and prediction.outcome == "ok":
        tags = [name for name, share in shares.items() if share > threshold]
    return {"tags": tags} | {column: shares.get(name) for name, column in columns.items()}
