"""Folders of audio, labelled by their sub-folders or by Hugging Face's metadata files."""

import posixpath
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import progress, storage
from genre_ray.corpus import catalog, columns, file_kinds, gtzan, listing
from genre_ray.corpus.grids import UnknownSourceError
from genre_ray.corpus.layout import Path, read_layout
from genre_ray.corpus.split_names import SPLIT_NAMES as SPLIT_NAMES
from genre_ray.errors import GenreRayError
from genre_ray.storage.base import FileInfo
from genre_ray.wording import some

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_DOCUMENT = re.compile(r"(?i:licen[cs]e|readme|copying|makefile|dockerfile)\b|events\.out\.")
_SYSTEM_FOLDER = re.compile(
    r"(.*/)?(__MACOSX|@eaDir|[#@]recycle|\$RECYCLE\.BIN|System Volume Information|lost\+found)"
    r"(?=/|$)",
    re.IGNORECASE,
)
_SMALL_BYTES = 1 << 18  # files of unknown kind are looked into only if they are this small

Skipped = dict[str, list[str]]
"""Names below the source, by the reason that they were passed over."""


def read_folder(uri: str, label_level: int | None, *, needs_labels: bool) -> pa.Table:
    names, skipped = _list_tracks(uri)
    described = _read_metadata(uri, names, skipped)
    lost = skipped["dead link"] + skipped["unreadable"]
    reasons = [f"{len(each):,} {why} ({some(each, 3)})" for why, each in skipped.items() if each]
    if reasons:
        progress.say(f"Passed over in {uri}: {'; '.join(reasons)}")
    if not names:
        raise GenreRayError(
            f"found no audio at {uri}: there is no such file, or the folder has none"
        )

    files: dict[Path, list[str]] = defaultdict(list)
    paths = [tuple(name.split("/")) for name in names]
    for path in paths:
        files[path[:-1]].append(path[-1])
    layout = read_layout(files, label_level)
    has_table = described is not None and label_level is None and _has_labels(described)
    if needs_labels and not has_table and label_level != 0:
        if layout.doubt:
            raise GenreRayError(
                f"the folders of {uri} can be read in several ways. Give {layout.doubt}; or, if"
                " they are not classes, --label-level 0 or a table of paths and labels, which"
                " `catalog --genre-from-tags` can make"
            )
        deepest = max(layout.depths.values(), default=max(map(len, files)) - 1)
        _require_classes(uri, lost, deepest)

    def label(path: Path) -> str | None:
        if path[:-1] in layout.depths:
            return path[layout.depths[path[:-1]]]
        return gtzan.genre_in_name(path[-1]) if label_level is None else None

    tracks = pa.table(
        {
            "id": names,
            "location": [storage.join(uri, name) for name in names],
            "genre": pa.array(map(label, paths), pa.string()),
            "split": pa.array([layout.splits.get(path[:-1]) for path in paths], pa.string()),
        }
    )
    if described is not None:
        tracks = _merged(tracks, described, labels_from_table=has_table)
    return catalog.conform(tracks)


def check_name(uri: str) -> None:
    if not uri.isascii() and any("\udc80" <= letter <= "\udcff" for letter in uri):
        raise GenreRayError(f"the name {uri!a} is not UTF-8: rename it")


def _list_tracks(uri: str) -> tuple[list[str], Skipped]:
    skipped: Skipped = defaultdict(list)
    system: dict[str, None] = {}

    def skip(path: str, reason: str) -> None:
        name = path.removeprefix(uri).lstrip("/")
        if folder := _SYSTEM_FOLDER.match(name):
            system[folder[0]] = None
        elif not posixpath.basename(name).startswith(".genre-ray"):
            skipped[reason].append(name.encode(errors="replace").decode())

    files = list(storage.walk(uri, skip))
    unknown = [file for file in files if file_kinds.ending(file.uri) not in file_kinds.AUDIO]
    with ThreadPoolExecutor(16) as pool:
        verdicts = pool.map(_may_be_audio, unknown)
        others = {file.uri for file, may_be in zip(unknown, verdicts, strict=True) if not may_be}
    names = []
    for file in sorted(files):
        name = file.uri.removeprefix(uri).lstrip("/")
        if file.uri in others or _SYSTEM_FOLDER.match(name):
            skip(file.uri, "not audio")
        else:
            check_name(file.uri)
            names.append(name)
    skipped["hidden"] += system
    return names, skipped


def _may_be_audio(file: FileInfo) -> bool:
    is_document = _DOCUMENT.match(posixpath.basename(file.uri))
    if is_document or not file.size or file_kinds.ending(file.uri) in file_kinds.NOT_AUDIO:
        return False
    try:
        return file.size > _SMALL_BYTES or not file_kinds.is_text(storage.read(file.uri)[:4096])
    except OSError:
        return True  # `extract` says what is wrong with it


def _require_classes(uri: str, lost: list[str], deepest: int) -> None:
    """Stop if a folder that may hold a whole class, or a whole split, cannot be listed."""
    for name in lost:
        is_file = file_kinds.ending(name) in file_kinds.AUDIO | file_kinds.NOT_AUDIO
        if not is_file and name.count("/") <= deepest:
            raise GenreRayError(
                f"{storage.join(uri, name)} is a dead link or cannot be read, so a class may be"
                " missing: restore it, or remove it"
            )


def _read_metadata(uri: str, names: list[str], skipped: Skipped) -> pa.Table | None:
    """The rows of every metadata file that names tracks of this folder."""
    found = []
    for name in list(skipped["not audio"]):
        if posixpath.basename(name).lower() not in _METADATA:
            continue
        try:
            rows = listing.read_listing(storage.join(uri, name))
        except UnknownSourceError:
            continue
        inside = [path.removeprefix(uri).lstrip("/") for path in rows["location"].to_pylist()]
        if not set(inside).isdisjoint(names):
            progress.say(f"Read {storage.join(uri, name)}")
            skipped["not audio"].remove(name)
            # Each split's file may count its ids from 0, and each names paths from its own folder.
            folder = posixpath.join(posixpath.dirname(name), "")
            found.append(columns.put(rows, "id", columns.joined(folder, rows["id"])))
    return pa.concat_tables(found, promote_options="default") if found else None


def _has_labels(described: pa.Table) -> bool:
    return bool(len(described["genre"].drop_null()) or len(pc.list_flatten(described["tags"])))


def _merged(tracks: pa.Table, described: pa.Table, *, labels_from_table: bool) -> pa.Table:
    """The metadata's rows, completed from their folders, then the tracks that it leaves out."""
    in_folders = tracks.take(pc.index_in(described["location"], tracks["location"]))
    split = pc.coalesce(columns.get(described, "split"), in_folders["split"])
    described = columns.put(described, "split", split)
    rest = tracks.filter(pc.invert(pc.is_in(tracks["location"], described["location"])))
    if labels_from_table:
        rest = rest.drop_columns("genre")
    else:
        described = columns.put(described, "genre", in_folders["genre"])
    return pa.concat_tables([described, rest], promote_options="default")
