"""From the paths in a table to the files that they mean."""

import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import progress, storage
from genre_ray.corpus import columns
from genre_ray.errors import GenreRayError
from genre_ray.wording import counted

_WINDOWS_DRIVE = "^[A-Za-z]:/"
_SAMPLE = 32
_FEW = 1000  # up to so many files are asked for singly, rather than by listing their folders

Rule = Callable[[pa.Table], pa.Array]
"""From the columns `path` and `label` to the places where the files may be instead."""


def check_locations(catalog: pa.Table) -> None:
    """Say how many tracks have no file, and fail if all have none. Those with a URL may wait."""
    locations = columns.whole(catalog["location"])
    is_absent = pc.invert(exist(locations))
    can_fetch = pc.and_(is_absent, columns.get(catalog, "url").is_valid())
    missing = locations.filter(pc.and_not(is_absent, can_fetch))
    if len(missing) == len(locations):
        raise GenreRayError(
            f"none of the {len(missing):,} locations exists, such as {missing[0]}:"
            " give --audio-root the folder that holds the audio"
        )
    if len(missing):
        progress.say(
            f"{len(missing):,} of {len(locations):,} locations do not exist, such as {missing[0]}"
        )
    if waiting := can_fetch.true_count:
        progress.say(f"{counted(waiting, 'track')} not downloaded yet: --fetch FOLDER does that")


def as_paths(cells: pa.Array) -> pa.Array:
    """With forward slashes, and with `file:` URLs as the paths that they encode."""
    paths = pc.replace_substring(cells, "\\", "/")
    paths = columns.amended(paths, pc.starts_with(paths, "file:/", ignore_case=True), _from_url)
    return pc.if_else(pc.starts_with(paths, "./"), pc.utf8_slice_codeunits(paths, 2), paths)


def is_url(locations: pa.Array) -> pa.Array:
    return pc.or_(pc.starts_with(locations, "http://"), pc.starts_with(locations, "https://"))


def resolve(paths: pa.Array, root: str) -> pa.Array:
    """Absolute locations. A table has far fewer folders than files, so only they are resolved."""
    folders, names = _folders_and_names(paths)
    folders = columns.blanked(folders, is_url(paths))
    resolved = columns.joined(columns.mapped(folders, partial(_resolve_folder, root=root)), names)
    return pc.coalesce(resolved, paths)


def exist(locations: pa.Array) -> pa.Array:
    """Whether each location is a file. URLs are not tried."""
    local = locations.filter(pc.starts_with(locations, "/"))
    asked = locations.filter(pc.starts_with(locations, "s3://")).to_pylist()
    if len(local) <= _FEW:
        return pc.is_in(
            locations, pa.array(storage.describe(asked + local.to_pylist()), pa.string())
        )
    listed = [uri.encode() for uri in storage.describe(asked)]  # a name need not be UTF-8
    for folder in _folders_and_names(local)[0].unique().to_pylist():
        with suppress(OSError, ValueError), os.scandir(folder.encode()) as entries:
            listed += [entry.path for entry in entries if entry.is_file()]
    files = pa.array(listed, pa.binary())
    is_listed = pc.is_in(locations.cast(pa.binary()), files)
    unlisted = locations.filter(pc.and_not(pc.starts_with(locations, "/"), is_listed))
    # A disk may ignore letter case or Unicode form, and then it has more files than it lists.
    if storage.describe(columns.spread(unlisted, _FEW).to_pylist()):
        found = pa.array(storage.describe(unlisted.to_pylist()), pa.string())
        return pc.or_(is_listed, pc.is_in(locations, found))
    return is_listed


def find_files(paths: pa.Array, labels: pa.Array, root: str, *, is_root_given: bool) -> pa.Array:
    """Locations; where a file is not at its path, the usual other place that has it."""
    locations = _locate(paths, root)
    is_remote = is_url(locations)
    if not storage.is_s3(root):  # a table of keys can be read without access to their bucket
        is_remote = pc.or_(is_remote, pc.starts_with(locations, "s3://"))
    in_reach = columns.blanked(locations, is_remote)
    if not is_root_given and not exist(columns.spread(in_reach, _SAMPLE)).false_count:
        return locations
    is_missing = pc.and_not(in_reach.is_valid(), exist(in_reach))
    rules = _usual_places(root)
    if 2 * is_missing.true_count >= len(paths):
        sample = columns.spread(paths.filter(is_missing), _SAMPLE).to_pylist()
        rules += _moved_libraries(sample, root, is_root_given=is_root_given)
    tracks = pa.table({"path": paths, "label": labels})
    for rule in rules:
        missing = pc.indices_nonzero(is_missing)
        if not exist(rule(tracks.take(columns.spread(missing, _SAMPLE)))).true_count:
            continue
        others = rule(tracks.take(missing))
        # A file that another row names is that row's.
        is_found = pc.and_not(exist(others), pc.is_in(others, locations))
        is_moved = pc.replace_with_mask(is_missing, is_missing, is_found)
        if after := others.filter(is_found):
            before = paths.filter(is_moved)[0]
            progress.say(f"Found {counted(len(after), 'file')} elsewhere: {before} is {after[0]}")
            locations = pc.replace_with_mask(locations, is_moved, after)
            is_missing = pc.and_not(is_missing, is_moved)
    if is_missing.true_count == len(paths) and re.match(_WINDOWS_DRIVE, paths[0].as_py()):
        raise GenreRayError(
            f"{paths[0]} is on a Windows drive: give --audio-root the folder that holds it here"
        )
    return locations


def _usual_places(root: str) -> list[Rule]:
    def by_label(parent: str) -> Rule:
        return lambda tracks: _locate(
            columns.joined(parent, tracks["label"], "/", tracks["path"]), root
        )

    return [
        _changing(lambda path: path.removesuffix(".mp3") + ".low.mp3", root),  # MTG-Jamendo's
        by_label("./"),
        by_label("genres_original/"),  # beside Kaggle's GTZAN tables
        _changing(unquote, root),  # as VLC writes playlists
    ]


def _moved_libraries(sample: list[str], root: str, *, is_root_given: bool) -> list[Rule]:
    """The root in place of each folder that most of the paths start with, shortest first."""
    if not is_root_given:
        sample = [path for path in sample if re.match(f"/|{_WINDOWS_DRIVE}", path)]
    starts = Counter(path[: slash.end()] for path in sample for slash in re.finditer("/", path))

    def without(start: str) -> Rule:
        return _changing(lambda path: path[len(start) :] if path.startswith(start) else None, root)

    return [without(start) for start in sorted(starts, key=len) if 2 * starts[start] > len(sample)]


def _changing(change: Callable[[str], str | None], root: str) -> Rule:
    return lambda tracks: _locate(columns.mapped(tracks["path"], change), root)


def _folders_and_names(paths: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each folder ends in a slash, or is empty."""
    halves = pc.split_pattern(columns.joined("/", paths), "/", max_splits=1, reverse=True)
    folders = columns.mapped(pc.list_element(halves, 0), lambda folder: (folder + "/")[1:])
    return folders, pc.list_element(halves, 1)


def _resolve_folder(folder: str, root: str) -> str:
    if "://" in folder:
        return storage.absolute(folder) + "/"
    if re.match(_WINDOWS_DRIVE, folder):
        return folder
    if storage.is_s3(root) and not folder.startswith("/"):
        return f"s3://{posixpath.normpath(posixpath.join(root.removeprefix('s3://'), folder))}/"
    return posixpath.join(posixpath.normpath(posixpath.join(root, os.path.expanduser(folder))), "")


def _from_url(url: str) -> str:
    path = unquote(re.sub(r"(?i)^file:(//localhost(?=/)|//(?=/|[a-z]:))?", "", url))
    return path[1:] if re.match(_WINDOWS_DRIVE, path[1:]) else path


def _locate(paths: pa.Array, root: str) -> pa.Array:
    """As `resolve`. macOS and spreadsheets disagree on whether "é" is one code point or two."""
    locations = resolve(paths, root)
    is_accented = pc.and_not(pc.starts_with(locations, "/"), pc.string_is_ascii(locations))
    if not is_accented.true_count:
        return locations
    accented = columns.blanked(locations, pc.invert(is_accented))
    unfound = columns.blanked(accented, exist(accented))
    for form in ("NFC", "NFD"):
        other = columns.mapped(unfound, partial(unicodedata.normalize, form))
        locations = pc.if_else(exist(other), other, locations)
    return locations
