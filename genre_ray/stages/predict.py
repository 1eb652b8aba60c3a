"""The predict stage: audio or features in, labels out."""

from collections.abc import Callable, Iterable
from itertools import batched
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
from genre_ray.features.feature_set import FeatureSet
from genre_ray.inference.judging import Judge
from genre_ray.inference.predictions import NOT_MUSIC, Timeline
from genre_ray.inference.rows import Rows
from genre_ray.inference.settings import Judging
from genre_ray.stages.arguments import Overwrite, Table, table_at
from genre_ray.stages.vectors import Reader, Sources, as_list, tabulate, tracks_in

if TYPE_CHECKING:
    from genre_ray.classifiers.task import Task

_ROWS_AT_ONCE = 1000  # as Python's objects, a row of tags takes ten times the memory


@cluster.ray_scope()
def predict(
    model: Annotated[storage.Uri, Field(description="a model folder")],
    sources: Sources,
    *,
    out: Table = None,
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
    job = f"predict {loaded.record['training']['label'].lower()}" + " --timeline" * is_timeline
    target = table_at(out, job, overwrite, as_list(sources)) if out else None
    judging = judging.for_timeline() if is_timeline else judging
    if isinstance(found := tracks_in(sources, cataloguing), FeatureSet):
        judging = _as_stored(judging, found, is_timeline)
    judge = Judge(loaded, judging)
    draw = _drawer(plot, job, overwrite, len(found)) if plot else None  # type: ignore[arg-type]
    writer = Rows(judge, top, threshold)

    def of_tracks(tracks: list[Row]) -> pa.Table:
        return _joined(
            map(list, batched(map(writer.of_track, tracks), _ROWS_AT_ONCE, strict=False))
        )

    def of_timelines(tracks: list[Row]) -> pa.Table:
        timelines = (judge.timeline(track, track["rows"]) for track in tracks)
        if draw:
            draw(drawn := list(timelines), loaded.classifier.task)
            timelines = (each for each in drawn)
        return _joined(
            writer.of_timeline(track, each, by_segment=segments)
            for track, each in zip(tracks, timelines, strict=True)
        )

    key = [job, judge.identity()]
    reader = Reader(judge.timeline_rows if is_timeline else judge.track_rows, judge.extraction, key)
    table = tabulate(reader, of_timelines if is_timeline else of_tracks, found, target, resources)
    if target and not is_timeline and (count := table["outcome"].to_pylist().count(NOT_MUSIC)):
        progress.say(f"  {count:,} {NOT_MUSIC}, with no label; --assume-music gives them one")
    return table


def _as_stored(judging: Judging, features: FeatureSet, is_timeline: bool) -> Judging:
    """A feature set has already chosen what is heard."""
    if is_timeline:
        raise GenreRayError(f"{features.uri} is a feature set, and a timeline needs the audio")
    asked = {name: getattr(judging, name) for name in ("whole", "excerpts")}
    features.settings.require({k: v for k, v in asked.items() if v}, features.uri)
    return judging.with_(whole=features.settings.whole)


def _joined(parts: Iterable[list[Row]]) -> pa.Table:
    tables = map(pa.Table.from_pylist, parts)
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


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
