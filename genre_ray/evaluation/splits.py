"""Which tracks are labelled, which belong together, and which fold tests each."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.classifiers.task import Task
from genre_ray.corpus.catalog import one_spelling
from genre_ray.corpus.folders import SPLIT_NAMES
from genre_ray.errors import GenreRayError
from genre_ray.evaluation.settings import Splitting
from genre_ray.training.folds import deal, held_out
from genre_ray.wording import some

MAX_CLASSES = 1000

_SAME_RECORDING = (("location",), ("audio_hash",))
_TOGETHER = {"artist": (("artist",),), "album": (("artist", "album"),)}


class Fold(NamedTuple):
    """Positions among the labelled tracks."""

    rest: np.ndarray
    is_validation: np.ndarray  # a mask over `rest`
    test: np.ndarray


@dataclass(frozen=True)
class Labelled:
    tracks: pa.Table
    task: Task
    targets: np.ndarray
    groups: np.ndarray  # equal numbers never straddle a split
    splitting: Splitting  # with "auto" resolved
    notes: list[str]  # what was done about anything irregular

    @cached_property
    def strata(self) -> np.ndarray:
        return self.task.strata(self.targets)

    def whole(self) -> Fold:
        """Every track, for the final model."""
        return self._fold(np.zeros(len(self.strata), bool))

    def holdout(self) -> Fold:
        parts = min(10, self._group_count())
        return self._fold(deal(self.strata, self.groups, parts, self.splitting.seed) == 0)

    def trial(self) -> list[Fold]:
        """One hold-out, unless there are too few tracks to spare any."""
        can_hold_out = np.bincount(self.strata).min() > 1 or len(self.strata) > 20
        return [self.holdout()] if can_hold_out else []

    def folds(self) -> list[Fold]:
        if self.splitting.split == "given":
            return [self._given()]
        if self.splitting.split == "holdout":
            return [self.holdout()]
        count = self.splitting.folds
        if "folds" not in self.splitting.given():
            count = min(count, self._group_count())
        if self._group_count() < count:
            raise GenreRayError(
                f"{count} folds need {count} separate tracks or artists, and there are"
                f" {self._group_count()}: lower --folds"
            )
        fold = deal(self.strata, self.groups, count, self.splitting.seed)
        return [self._fold(fold == number) for number in np.unique(fold)]

    def describe(self, folds: list[Fold]) -> str:
        names = {"holdout": "a random 90/10 hold-out", "given": "the given split"}
        by = "at random" if self.splitting.split == "random" else f"by {self.splitting.split}"
        return names.get(
            self.splitting.split,
            f"{len(folds)} folds {by}" if folds[1:] else f"a 90/10 hold-out {by}",
        )

    def duplicates(self) -> list[list[str]]:
        """The ids of each set of tracks whose audio is identical."""
        copies: dict[str, list[str]] = {}
        for row in self.tracks.select(["id", "audio_hash"]).to_pylist():
            copies.setdefault(row["audio_hash"], []).append(row["id"])
        return [ids for ids in copies.values() if len(ids) > 1]

    def _group_count(self) -> int:
        return len(np.unique(self.groups))

    def _fold(self, is_test: np.ndarray) -> Fold:
        rest = np.flatnonzero(~is_test)
        if len(set(self.strata[rest])) < 2:
            raise GenreRayError("a fold has only one class to train on: add tracks or artists")
        held = held_out(self.strata[rest], self.groups[rest], seed=self.splitting.seed)
        return Fold(rest, held, np.flatnonzero(is_test))

    def _given(self) -> Fold:
        part = _parts(self.tracks)
        if not ((part == "train").any() and (part == "test").any()):
            raise GenreRayError(
                "--split given needs both train and test tracks in the split column"
            )
        is_test = part == "test"
        # A copy of a test recording must not be trained on, whatever the lists say.
        rest = np.flatnonzero(~np.isin(self.groups, self.groups[is_test]))
        held = np.isin(self.groups[rest], self.groups[part == "validation"])
        if not held.any():
            held = held_out(self.strata[rest], self.groups[rest], seed=self.splitting.seed)
        return Fold(rest, held, np.flatnonzero(is_test))


def labelled(
    tracks: pa.Table, label: str, splitting: Splitting, *, testing: bool = True
) -> Labelled:
    """The tracks that have a `label`. With `testing`, untestable classes are left out."""
    label = label.lower()
    if label not in tracks.column_names or tracks[label].type != pa.string():
        texts = [field.name for field in tracks.schema if field.type == pa.string()]
        usable = [name for name in texts if tracks[name].null_count < len(tracks)]
        raise GenreRayError(
            f"there is no column {label!r} to predict; there are {', '.join(usable)}"
        )
    notes: list[str] = []
    tracks = tracks.append_column("_label", [one_spelling(tracks[label].to_pylist())])
    if tracks[label].null_count == len(tracks):
        raise GenreRayError(
            f"{label} is empty for every track: use one sub-folder a class, or a table"
        )
    tracks = _keep(tracks, tracks[label].is_valid().to_numpy(), f"have no {label}", notes)
    if splitting.split == "given":
        tracks = _keep(tracks, _parts(tracks) != "", "are in none of the given lists", notes)

    split = _resolve(tracks, label, splitting.split, notes)
    groups = _groups(tracks, _SAME_RECORDING + _TOGETHER.get(split, ()))
    if testing and split != "given":
        sizes = _groups_by_class(tracks, groups)
        unit = split if split in _TOGETHER else "recording"
        lone = sorted(name for name, size in sizes.items() if size < 2)
        is_kept = ~np.isin(tracks["_label"].to_numpy(), lone)
        tracks = _keep(tracks, is_kept, f"are of classes with one {unit} ({some(lone)})", notes)
        groups = groups[is_kept]
        if small := sorted(name for name, size in sizes.items() if 2 <= size < splitting.folds):
            notes.append(f"Too few {unit}s to be in every fold: {some(small)}.")

    classes, labels = np.unique(tracks["_label"].to_numpy(), return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise GenreRayError(
            f"{label} has {len(classes)} usable classes, and 2 to {MAX_CLASSES} are needed. "
            + " ".join(notes)
        )
    splitting = splitting.model_copy(update={"split": split})
    return Labelled(tracks, SingleLabel(classes.tolist()), labels, groups, splitting, notes)


def _resolve(tracks: pa.Table, label: str, split: str, notes: list[str]) -> str:
    wanted = split
    if split == "auto" or (split == "artist" and label == "artist"):
        wanted = "album" if label == "artist" else "artist"
    if wanted not in _TOGETHER:
        return wanted
    unknown = tracks[wanted].null_count
    if unknown == len(tracks) and split == wanted:
        raise GenreRayError(f"--split {split} needs {split}s, and no track has one")
    sizes = _groups_by_class(tracks, _groups(tracks, _SAME_RECORDING + _TOGETHER[wanted]))
    alone = _groups_by_class(tracks, _groups(tracks, _SAME_RECORDING))
    lone = sorted(name for name, size in sizes.items() if size < min(2, alone[name]))
    if split != wanted and (unknown == len(tracks) or lone):
        reason = f"there is only one {wanted} in {some(lone)}" if lone else f"no {wanted} is known"
        notes.append(
            f"Folds do not keep {wanted}s together, because {reason}. That can overstate accuracy."
        )
        return "random"
    if unknown:
        notes.append(f"{unknown} tracks have no {wanted}; each counts as its own.")
    return wanted


def _groups(tracks: pa.Table, keys: tuple[tuple[str, ...], ...]) -> np.ndarray:
    """Tracks that share any key are one group. A key whose last column is empty joins nothing."""
    links = []
    for columns in keys:
        first: dict[tuple[str, ...], int] = {}
        values = zip(*(tracks[name].to_pylist() for name in columns), strict=True)
        links += [(i, first.setdefault(key, i)) for i, key in enumerate(values) if key[-1]]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(tracks),) * 2)
    return connected_components(graph, directed=False)[1]


def _groups_by_class(tracks: pa.Table, groups: np.ndarray) -> Counter[str]:
    return Counter(name for name, _ in set(zip(tracks["_label"].to_pylist(), groups, strict=True)))


def _parts(tracks: pa.Table) -> np.ndarray:
    if "split" not in tracks.column_names:
        raise GenreRayError("--split given needs a split column: see `catalog --split-lists`")
    values = [(value or "").lower() for value in tracks["split"].to_pylist()]
    if strange := set(values) - {"", *SPLIT_NAMES}:
        raise GenreRayError(f"split {min(strange)!r} is none of train, validation and test")
    return np.array([SPLIT_NAMES.get(value, "") for value in values])


def _keep(tracks: pa.Table, is_kept: np.ndarray, reason: str, notes: list[str]) -> pa.Table:
    if not is_kept.all():
        notes.append(f"{np.count_nonzero(~is_kept)} tracks {reason} and are left out.")
    return tracks.filter(is_kept)
