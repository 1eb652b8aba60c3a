"""Which folders of a path are its split and its label.

Folders named for splits fill the split, and folders that only hold files (`audio`, `CD1`) mean
nothing. Of the others, the label is the first level that has more than one name.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from genre_ray.corpus import file_kinds
from genre_ray.corpus.spelling import spelling_key
from genre_ray.corpus.split_names import parts_named
from genre_ray.corpus.vocabulary import is_genre, mostly_genres
from genre_ray.wording import some

Path = tuple[str, ...]

_CONTAINER = re.compile(
    r"(audio|data|dataset|file|clip|song|track|music|raw|unknown|mp3|wav|flac|ogg)s?"
    r"|(cd|dis[ck]|fold|part|batch|chunk|shard|vol|volume)[ ._-]*\d+",
    re.IGNORECASE,
)
_UNLABELLED = re.compile(r"un(labell?ed|sorted|tagged)", re.IGNORECASE)
_NUMBERED = re.compile(r"\d+|[a-f]", re.IGNORECASE)
_ALBUM_TRACK = re.compile(r"(\d-)?\d\d(\.? +|\.? *- *)[^\W\d]")


class Layout(NamedTuple):
    splits: dict[Path, str]  # by folder
    depths: dict[Path, int]  # by folder: the position in it of the label
    doubt: str | None = None  # the readings that are plausible, if there are several


class _Level(NamedTuple):
    """One reading: the label is each folder's name at its depth."""

    depths: dict[Path, int]

    @property
    def names(self) -> list[str]:
        names = (folder[depth] for folder, depth in self.depths.items())
        return sorted({spelling_key(name): name for name in names}.values())

    @property
    def option(self) -> str:
        depth = Counter(self.depths.values()).most_common(1)[0][0]
        return f"--label-level {depth + 1} for the classes {some(self.names)}"


def read_layout(files: dict[Path, list[str]], label_level: int | None) -> Layout:
    """`files` has the names of the tracks in each folder below the source."""
    parts, meaningless = _roles(list(files), label_level)
    splits, positions = {}, {}
    for folder in files:
        prefixes = [folder[: depth + 1] for depth in range(len(folder))]
        if found := [parts[prefix] for prefix in prefixes if prefix in parts]:
            splits[folder] = found[-1]
        kept = [len(prefix) - 1 for prefix in prefixes if prefix not in meaningless]
        if kept and not _UNLABELLED.fullmatch(folder[kept[0]]):
            positions[folder] = kept
    if label_level is not None:
        deep_enough = [folder for folder in files if 0 < label_level <= len(folder)]
        return Layout(splits, dict.fromkeys(deep_enough, label_level - 1))

    levels = [
        _Level({folder: kept[rank] for folder, kept in positions.items() if rank < len(kept)})
        for rank in range(max(map(len, positions.values()), default=0))
    ]
    first = next((rank for rank, level in enumerate(levels) if len(level.names) > 1), len(levels))
    genre_above = [level for level in levels[:first] if mostly_genres(level.names)][-1:]
    if first == len(levels):
        return Layout(splits, genre_above[0].depths if genre_above else {})
    if _is_sharded(levels[first], files):
        return Layout(splits, {})
    if doubt := _doubt(levels[first], genre_above, levels[first + 1 :], files):
        return Layout(splits, {}, doubt)
    labelled = levels[first].depths.items()
    return Layout(
        splits, {path: at for path, at in labelled if not _UNLABELLED.fullmatch(path[at])}
    )


def _roles(folders: list[Path], label_level: int | None) -> tuple[dict[Path, str], set[Path]]:
    """The part of each split folder, and the folders that cannot be a label.

    A name is judged beside its siblings, since Train is also a band and `music` also a class.
    """
    children: dict[Path, set[str]] = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    by_depth: dict[int, set[str]] = defaultdict(set)
    for parent, names in children.items():
        by_depth[len(parent)] |= names
    fork = min((depth for depth, names in by_depth.items() if len(names) > 1), default=math.inf)
    split_depths = {depth for depth, names in by_depth.items() if not _parts_and_others(names)[1]}

    parts: dict[Path, str] = {}
    meaningless: set[Path] = set()
    for parent, names in children.items():
        if len(parent) + 1 == label_level:
            continue
        named, others = _parts_and_others(names)
        kinds = set(named.values())
        if len(parent) <= fork:  # below it lie artists and albums, so more proof is needed there
            is_split = kinds >= {"train", "test"} or len(others) <= len(kinds) - 1
        else:
            is_split = not others and (len(kinds) > 1 or len(parent) in split_depths)
        if named and is_split:
            dropped = {name for name in names if name in named or _is_beside_split(name)}
        else:  # songs to try a model on are often kept beside the classes
            is_top = len(parent) == fork
            named = {name: "test" for name in named if is_top and "test" in name.lower()}
            are_containers = all(map(_CONTAINER.fullmatch, others))
            dropped = {*named, *(others if are_containers else ())}
        parts |= {(*parent, name): part for name, part in named.items()}
        meaningless |= {(*parent, name) for name in dropped}
    return parts, meaningless


def _parts_and_others(names: set[str]) -> tuple[dict[str, str], set[str]]:
    named = parts_named(names)
    return named, {name for name in names - named.keys() if not _UNLABELLED.fullmatch(name)}


def _is_beside_split(name: str) -> bool:
    """`extra` beside `train` and `test` is one more part, not a class."""
    return not (is_genre(name) or _UNLABELLED.fullmatch(name))


def _is_sharded(level: _Level, files: dict[Path, list[str]]) -> bool:
    """Whether folders are digits of their files' numbers: `001/001039.mp3`, or `14/214.mp3`."""
    for folder, depth in level.depths.items():
        digits = folder[depth]
        for name in files[folder]:
            number = name.partition(".")[0].zfill(len(digits))
            is_part = number.startswith(digits) or number.endswith(digits)
            if len(digits) < 2 or not (number.isdecimal() and is_part):
                return False
    return True


def _doubt(
    level: _Level, above: Sequence[_Level], below: Sequence[_Level], files: dict[Path, list[str]]
) -> str | None:
    """The readings, if `level` is not the only plausible one."""
    names = level.names
    tracks = [name for folder in level.depths for name in files[folder]]
    usual = [
        other
        for other in below
        if 2 * sum(len(files[folder]) for folder in other.depths) > len(tracks)
    ]
    rivals = [
        other
        for other in below
        if len(other.names) > 1 and (other in usual or mostly_genres(other.names))
    ]
    if mostly_genres(names):
        rivals = [
            other for other in rivals if mostly_genres(other.names) and _crosses(other, level)
        ]
        is_clear = not rivals
    else:
        rivals = [*above, *sorted(rivals, key=lambda other: not mostly_genres(other.names))[:1]]
        are_numbers = all(map(_NUMBERED.fullmatch, names)) and any(map(str.isdecimal, names))
        are_albums = 2 * sum(map(_is_album_track, tracks)) > len(tracks)
        is_clear = not (rivals or usual or are_numbers or are_albums)
    return None if is_clear else "; ".join(reading.option for reading in [level, *rivals])


def _crosses(inner: _Level, outer: _Level) -> bool:
    """Whether most inner names come under several outer ones, as moods do and sub-genres do not."""
    parents = defaultdict(set)
    for folder, depth in inner.depths.items():
        parents[spelling_key(folder[depth])].add(folder[outer.depths[folder]])
    return 2 * sum(len(names) > 1 for names in parents.values()) > len(parents)


def _is_album_track(name: str) -> bool:
    return bool(_ALBUM_TRACK.match(name.removesuffix(file_kinds.ending(name))))
