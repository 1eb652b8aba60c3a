"""What each track is labelled with. The column `LABELS` holds a list a track, of one or more."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import progress
from genre_ray.classifiers.methods import MAX_TAGS, task_for
from genre_ray.classifiers.task import Task
from genre_ray.corpus import columns, tag_choice
from genre_ray.corpus.artists import is_placeholder
from genre_ray.corpus.listing import ALIASES
from genre_ray.corpus.spelling import one_spelling, spelling_key
from genre_ray.corpus.tag_choice import TagChoice, counts_in
from genre_ray.errors import GenreRayError
from genre_ray.wording import some

LABELS = "_labels"
MAX_CLASSES = 1000

_MANY = 0.05  # of the tracks
IN_FILES = ("artist", "album", "title")  # which extraction fills in


def with_labels(
    tracks: pa.Table, label: str, choice: TagChoice | None, notes: list[str]
) -> pa.Table:
    """The tracks that have a label or, with a `choice`, a tag of its families."""
    column = _column(tracks, label)
    lists = tag_choice.tags_in(tracks, column) if choice else _single(tracks, column, notes)
    if not len(lists.flatten()):
        remedy = "use one sub-folder a class, or a table"
        if choice:
            remedy = "use a table, or --genre-from-tags to read the files' own genre fields"
        raise GenreRayError(" ".join([f"{label} is empty for every track: {remedy}.", *notes]))
    tracks = _relabelled(tracks, lists, f"have no {label}", notes)
    if not choice:
        return tracks
    lists = choice.of_families(tracks[LABELS], notes)
    return _relabelled(tracks, lists, "have no tag of that family", notes)


def with_chosen_tags(tracks: pa.Table, label: str, choice: TagChoice, notes: list[str]) -> pa.Table:
    lists = choice.commonest(tracks[LABELS], notes)
    if (count := len(counts_in(lists))) > MAX_TAGS:
        raise GenreRayError(
            f"there are {count:,} tags, and {MAX_TAGS:,} is the most: choose some with --top-tags,"
            " --min-tag-tracks or --tag-family"
        )
    _check_count(label, count, choice, notes)
    return _relabelled(tracks, lists, "have none of the chosen tags", notes)


def check_labels(catalog: pa.Table, label: str, choice: TagChoice | None) -> None:
    """Refuse at once what would be refused after extraction, and point to tags in good time."""
    notes: list[str] = []
    if (label := label.lower()) in IN_FILES:
        return
    tracks = with_labels(catalog, label, choice, notes)
    if choice:
        with_chosen_tags(tracks, label, choice, notes)
    elif advice := _advice(catalog, _column(catalog, label)):
        progress.say(advice[0])


def without_lone(
    tracks: pa.Table, lone: list[str], noun: str, choice: TagChoice | None, notes: list[str]
) -> pa.Table:
    if not choice:
        lists = tag_choice.without(tracks[LABELS], lone)
        return _relabelled(tracks, lists, f"are of classes with one {noun} ({some(lone)})", notes)
    why = f"with one {noun}, which cannot be both trained and tested"
    lists = tag_choice.leave_out(tracks[LABELS], lone, why, notes)
    return _relabelled(tracks, lists, "have only such tags", notes)


def task_of(
    tracks: pa.Table, label: str, choice: TagChoice | None, notes: list[str]
) -> tuple[Task, np.ndarray]:
    """And the targets."""
    classes = sorted(counts_in(tracks[LABELS]))
    _check_count(label, len(classes), choice, notes)
    task = task_for(choice)(classes)
    return task, targets_of(tracks, task)


def targets_of(tracks: pa.Table, task: Task) -> np.ndarray:
    lists = columns.whole(tracks[LABELS])
    numbers = pc.index_in(lists.flatten(), pa.array(task.classes)).to_numpy()
    return task.targets(lists.value_parent_indices().to_numpy(), numbers, len(tracks))


def with_known(tracks: pa.Table, classes: list[str], notes: list[str]) -> pa.Table:
    """With only the labels that are among `classes`, spelt as those are."""
    known = {spelling_key(name): name for name in classes}
    names = {name: known.get(spelling_key(name)) for name in counts_in(tracks[LABELS])}
    if strange := sorted(name for name, own in names.items() if not own):
        if len(strange) == len(names):
            raise GenreRayError(f"the model knows {some(classes)}, and none of {some(strange)}")
        notes.append(f"The model does not know {some(strange)}.")
    lists = [[names[name] for name in own if names[name]] for own in tracks[LABELS].to_pylist()]
    return _relabelled(
        tracks, pa.array(lists, pa.list_(pa.string())), "have only such labels", notes
    )


def groups_by_class(tracks: pa.Table, groups: np.ndarray) -> Counter[str]:
    lists = columns.whole(tracks[LABELS])
    pairs = {"name": lists.flatten(), "group": groups[lists.value_parent_indices().to_numpy()]}
    return columns.counts(pa.table(pairs).group_by(list(pairs)).aggregate([])["name"])


def keep(tracks: pa.Table, is_kept: np.ndarray, reason: str, notes: list[str]) -> pa.Table:
    if not is_kept.all():
        notes.append(f"{np.count_nonzero(~is_kept)} tracks {reason} and are left out.")
    return tracks.filter(is_kept)


def _column(tracks: pa.Table, label: str) -> str:
    texts = [f.name for f in tracks.schema if f.type == pa.string() or f.name == "tags"]
    names = (f"catalog_{label}", label, ALIASES.get(label))  # `key` is a feature set's own too
    if not (column := next((name for name in names if name in texts), None)):
        usable = [name for name in texts if tracks[name].null_count < len(tracks)]
        raise GenreRayError(
            f"there is no column {label!r} to predict; there are {', '.join(usable)}"
        )
    return column


def _single(tracks: pa.Table, column: str, notes: list[str]) -> pa.Array:
    values = one_spelling(tracks[column].to_pylist())
    if column in ("artist", "album"):
        values = [None if not value or is_placeholder(value) else value for value in values]
    notes += _advice(tracks, column)
    return pa.array([[value] if value else [] for value in values], pa.list_(pa.string()))


def _advice(tracks: pa.Table, column: str) -> list[str]:
    """A note, if many tracks have several labels in what is read as one."""
    least = max(1, _MANY * len(tracks))
    if column in IN_FILES or (column == "genre" and tracks["genre"].null_count < least):
        return []
    is_several = pc.greater(tag_choice.tags_in(tracks, column).value_lengths(), 1)
    what, option = f"values in {column}", f"{column} --multi-label"
    if column == "genre":
        is_several = pc.and_(is_several, columns.get(tracks, "genre").is_null())
        what, option = "genres, and so no one genre", "tags"
    note = (
        f"{is_several.true_count:,} tracks have several {what}: --label {option} learns them all."
    )
    return [note] if is_several.true_count >= least else []


def _relabelled(tracks: pa.Table, lists: columns.Column, why: str, notes: list[str]) -> pa.Table:
    has_any = pc.list_value_length(lists).to_numpy() > 0
    return keep(columns.put(tracks, LABELS, lists), has_any, why, notes)


def _check_count(label: str, count: int, choice: TagChoice | None, notes: list[str]) -> None:
    noun, most = ("tags", MAX_TAGS) if choice else ("classes", MAX_CLASSES)
    if not 2 <= count <= most:
        raise GenreRayError(
            f"{label} has {count} usable {noun}, and 2 to {most} are needed. " + " ".join(notes)
        )
