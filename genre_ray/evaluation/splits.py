"""Which tracks are labelled, and which fold tests each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from genre_ray.classifiers.task import Task
from genre_ray.corpus.folders import SPLIT_NAMES
from genre_ray.corpus.tag_choice import TagChoice
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import labels
from genre_ray.evaluation.groups import Keys, commonest_keys, connected, keys_of, shares_a_key
from genre_ray.evaluation.labels import groups_by_class, keep
from genre_ray.evaluation.settings import Splitting
from genre_ray.training.folds import deal, held_out
from genre_ray.wording import some

_UNITS = ("artist", "album")
_LARGEST_GROUP = 0.15  # of the tracks, past which folds are too uneven


class Fold(NamedTuple):
    """Positions among the labelled tracks."""

    rest: np.ndarray
    is_validation: np.ndarray  # a mask over `rest`
    test: np.ndarray


@dataclass(frozen=True)
class Labelled:
    tracks: pa.Table  # with "_copy", a number that copies of one recording share
    task: Task
    targets: np.ndarray
    groups: np.ndarray  # equal numbers never straddle a split that we choose
    splitting: Splitting  # with "auto" resolved
    notes: list[str]  # what was done about anything irregular

    @cached_property
    def members(self) -> np.ndarray:
        return self.task.membership(self.targets)

    def whole(self) -> Fold:
        """For the final model: every track or, with a given split, its training tracks."""
        if self.splitting.split == "given":
            return self._given()
        return self._fold(np.zeros(len(self.targets), bool))

    def trial(self) -> list[Fold]:
        """The given split, or one hold-out unless there are too few tracks to spare any."""
        if self.splitting.split == "given":
            return [self._given()]
        can_hold_out = self.members.sum(0).min() > 1 or len(self.targets) > 20
        folds = [self._holdout()] if can_hold_out else []
        return [fold for fold in folds if self._can_score(fold.test)]

    def folds(self) -> list[Fold]:
        if self.splitting.split == "given":
            return [self._given()]
        if self.splitting.split == "holdout":
            return [self._holdout()]
        count = self.splitting.folds
        if "folds" not in self.splitting.given():
            count = min(count, self._group_count())
        if self._group_count() < count:
            raise GenreRayError(
                f"{count} folds need {count} separate tracks or artists, and there are"
                f" {self._group_count()}: lower --folds"
            )
        fold = deal(self.targets, self.groups, count, self.splitting.seed)
        return [self._fold(fold == number) for number in np.unique(fold)]

    def describe(self, folds: list[Fold]) -> str:
        names = {"holdout": "a random 90/10 hold-out", "given": "the given split"}
        by = "at random" if self.splitting.split == "random" else f"by {self.splitting.split}"
        kind = f"{len(folds)} folds" if len(folds) > 1 else "a 90/10 hold-out"
        return names.get(self.splitting.split, f"{kind} {by}")

    def copies(self) -> list[dict[str, Any]]:
        """The "ids" and "labels" of each set of copies."""
        members: dict[int, list[int]] = {}
        for position, number in enumerate(self.tracks["_copy"].to_pylist()):
            members.setdefault(number, []).append(position)
        ids = self.tracks["id"].to_pylist()
        return [
            {"ids": [ids[n] for n in own], "labels": self.task.names(self.targets[own])}
            for own in members.values()
            if len(own) > 1
        ]

    def conflicts(self) -> list[dict[str, Any]]:
        """Those of `copies` whose labels differ."""
        return [each for each in self.copies() if each["labels"][1:] != each["labels"][:-1]]

    def _group_count(self) -> int:
        return len(np.unique(self.groups))

    def _holdout(self) -> Fold:
        parts = min(10, self._group_count())
        part = deal(self.targets, self.groups, parts, self.splitting.seed)
        return self._fold(part == next((n for n in range(parts) if self._can_score(part == n)), 0))

    def _can_score(self, test: np.ndarray) -> bool:
        """Tags are scored by ranking, which takes tracks with a tag and tracks without it."""
        tested = self.members[test]
        return self.task.is_exclusive or bool((tested != tested[:1]).any())

    def _fold(self, is_test: np.ndarray, is_validation: np.ndarray | None = None) -> Fold:
        rest = np.flatnonzero(~is_test)
        if self.members[rest].any(0).sum() < 2:
            raise GenreRayError("a fold has only one class to train on: add tracks or artists")
        if is_validation is None:
            held = held_out(self.targets[rest], self.groups[rest], seed=self.splitting.seed)
        else:
            held = is_validation[rest]
        return Fold(rest, held, np.flatnonzero(is_test))

    def _given(self) -> Fold:
        part, recordings = _parts(self.tracks), _groups(self.tracks)
        is_held = np.isin(recordings, recordings[part == "validation"])
        is_usable = is_held.any() and not is_held[part == "train"].all()
        return self._fold(part == "test", is_held if is_usable else None)


def labelled(
    tracks: pa.Table,
    label: str,
    splitting: Splitting,
    *,
    choice: TagChoice | None = None,
    copies: np.ndarray | None = None,
    testing: bool = True,
) -> Labelled:
    """The tracks that have a `label`, which a `choice` of tags makes several a track.

    With `testing`, untestable classes are left out. `copies` has a number for each track, which
    copies of one recording share.
    """
    notes: list[str] = []
    tracks = tracks.append_column("_copy", [np.arange(len(tracks)) if copies is None else copies])
    tracks = labels.with_labels(tracks, label := label.lower(), choice, notes)
    is_given = splitting.split == "given" or (
        splitting.split == "auto" and _has_split(tracks, notes)
    )
    if is_given:
        tracks = _in_given_split(tracks, splitting, notes)
    if choice:
        tracks = labels.with_chosen_tags(tracks, label, choice, notes)
    # A given split still has inner ones, for validation and calibration.
    asked = "auto" if is_given else splitting.split
    unit, groups = _resolve(tracks, label, asked, [] if is_given else notes, choice)
    if testing and not is_given:
        sizes = groups_by_class(tracks, groups)
        noun = unit if unit in _UNITS else "recording"
        lone = sorted(name for name, size in sizes.items() if size < 2)
        tracks = labels.without_lone(
            tracks.append_column("_group", [groups]), lone, noun, choice, notes
        )
        groups = tracks["_group"].to_numpy().copy()
        if small := sorted(name for name, size in sizes.items() if 2 <= size < splitting.folds):
            notes.append(f"Too few {noun}s to be in every fold: {some(small)}.")
            if choice:
                notes[-1] += " Folds understate such tags; --min-tag-tracks leaves them out."

    task, targets = labels.task_of(tracks, label, choice, notes)
    splitting = splitting.model_copy(update={"split": "given" if is_given else unit})
    return Labelled(tracks, task, targets, groups, splitting, notes)


def labelled_for(
    task: Task,
    tracks: pa.Table,
    label: str,
    splitting: Splitting,
    choice: TagChoice | None,
    copies: np.ndarray,
) -> Labelled:
    """The tracks that a trained model can be tested on: those of its classes, however spelt."""
    notes: list[str] = []
    tracks = labels.with_labels(
        tracks.append_column("_copy", [copies]), label.lower(), choice, notes
    )
    if splitting.split == "given" or (splitting.split == "auto" and _has_split(tracks, notes)):
        why = "are outside the given split's test part (--split random scores all)"
        tracks = keep(tracks, _parts(tracks) == "test", why, notes)
    tracks = labels.with_known(tracks, task.classes, notes)
    groups = _groups(tracks, commonest_keys(keys_of(tracks, "artist")))
    return Labelled(tracks, task, labels.targets_of(tracks, task), groups, splitting, notes)


def _resolve(
    tracks: pa.Table, label: str, split: str, notes: list[str], choice: TagChoice | None
) -> tuple[str, np.ndarray]:
    """The split that can be had, and its groups."""
    wanted, recordings = split, _groups(tracks)
    if split == "auto" or (split == "artist" and label == "artist"):
        wanted = "album" if label == "artist" else "artist"
    if wanted not in _UNITS:
        return wanted, recordings
    keys = keys_of(tracks, wanted)
    unknown, groups = sum(not own for own in keys), _groups(tracks, keys)
    if unknown == len(tracks) and split == wanted:
        raise GenreRayError(f"--split {split} needs {split}s, and no track has one")
    if (largest := np.bincount(groups).max()) > max(50, _LARGEST_GROUP * len(tracks)):
        parted = _groups(tracks, commonest_keys(keys))
        if 2 * np.bincount(parted).max() < largest:
            groups = parted
            notes.append(
                f"Joint credits link {largest} tracks, too many for a fold, so such a track stays"
                " only with its most frequent artist. That can overstate accuracy."
            )
    sizes, alone = groups_by_class(tracks, groups), groups_by_class(tracks, recordings)
    lone = sorted(name for name, size in sizes.items() if size < min(2, alone[name]))
    if choice and 2 * sum(alone[name] for name in lone) <= alone.total():
        lone = []  # some rare tags always are, and leaving them out costs less than a leak
    if split != wanted and (unknown == len(tracks) or lone):
        reason = f"there is only one {wanted} in {some(lone)}" if lone else f"no {wanted} is known"
        notes.append(
            f"Folds do not keep {wanted}s together, because {reason}. That can overstate accuracy."
        )
        return "random", recordings
    if unknown:
        notes.append(f"{unknown} tracks have no {wanted}; each counts as its own.")
    return wanted, groups


def _groups(tracks: pa.Table, keys: Keys = ()) -> np.ndarray:
    """Parts of one file and copies are one group, and so are tracks that share any of `keys`."""
    same = (zip(tracks[name].to_pylist()) for name in ("location", "audio_hash", "_copy"))
    return connected(len(tracks), *same, keys)


def _has_split(tracks: pa.Table, notes: list[str]) -> bool:
    """Whether `auto` has a split to follow."""
    if "split" not in tracks.column_names or tracks["split"].null_count == len(tracks):
        return False
    try:
        _parts(tracks)
    except GenreRayError as error:
        notes.append(f"The split column is not followed: {error}.")
        return False
    return True


def _in_given_split(tracks: pa.Table, splitting: Splitting, notes: list[str]) -> pa.Table:
    if splitting.split == "auto":
        unused = " --folds has no effect." * ("folds" in splitting.given())
        notes.append(
            "The catalogue's own split is followed, so no model trains on its test tracks;"
            f" --split artist or --split random would pool them.{unused}"
        )
    tracks = keep(tracks, _parts(tracks) != "", "are in no part of the given split", notes)
    is_test, recordings = _parts(tracks) == "test", _groups(tracks)
    is_copy = ~is_test & np.isin(recordings, recordings[is_test])
    tracks = keep(tracks, ~is_copy, "are copies or other parts of test recordings", notes)
    test, rest = np.flatnonzero(is_test[~is_copy]), np.flatnonzero(~is_test[~is_copy])
    if known := shares_a_key(keys_of(tracks, "artist"), test, rest):
        notes.append(f"{known} of {len(test)} test tracks are by artists who are trained on too.")
    return tracks


def _parts(tracks: pa.Table) -> np.ndarray:
    """Each track's part of the given split, or "". With no test part, validation is tested."""
    if "split" not in tracks.column_names:
        raise GenreRayError("--split given needs a split column: see `catalog --split-lists`")
    values = [(value or "").lower() for value in tracks["split"].to_pylist()]
    if strange := set(values) - {"", *SPLIT_NAMES}:
        raise GenreRayError(f"split {min(strange)!r} is none of train, validation and test")
    parts = np.array([SPLIT_NAMES.get(value, "") for value in values])
    if "test" not in parts:
        parts[parts == "validation"] = "test"
    if "train" not in parts or "test" not in parts:
        raise GenreRayError(
            "a given split needs labelled tracks both to train on and to test, and not as copies"
        )
    return parts
