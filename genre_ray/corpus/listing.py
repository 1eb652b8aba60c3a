"""Catalogue tables: a user's own, ours, and MTG-Jamendo's."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator

import pyarrow as pa

from genre_ray import storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row, seconds
from genre_ray.corpus.genres import sole
from genre_ray.errors import GenreRayError

_ALIASES = {
    **dict.fromkeys(["path", "file", "file_path", "filepath", "filename", "file_name"], "location"),
    **dict.fromkeys(["uri", "audio", "url"], "location"),
    **dict.fromkeys(["label", "class", "genres"], "genre"),
    "track_id": "id",
    "artist_name": "artist",
    "artist_id": "artist",
    "album_name": "album",
    "album_id": "album",
    "license": "licence",
    "start": "offset",
}
_NO_VALUE = {"n/a", "#n/a", "na", "nan", "null", "none", "-", "?"}
_MTG_GENRE = "genre---"
_WINDOWS_DRIVE = re.compile("[A-Za-z]:/")


def read_listing(uri: str, audio_root: str | None) -> Iterator[Row]:
    """Rows of a table. Paths are relative to `audio_root`, or else to the table."""
    root = audio_root or posixpath.dirname(uri)
    for line, cells in tables.read_rows(uri, required="location", aliases=_ALIASES):
        try:
            yield _track(cells, root)
        except ValueError as error:
            raise GenreRayError(f"{uri}, line {line}: {error}") from None


def write_listing(catalog: pa.Table, uri: str) -> None:
    """Save a catalogue. Paths below its folder are made relative, so the folder can move."""
    folder = posixpath.dirname(uri) + "/"
    relative = [location.removeprefix(folder) for location in catalog["location"].to_pylist()]
    catalog = catalog.set_column(catalog.column_names.index("location"), "location", [relative])
    tables.write_table(catalog, uri)


def _track(cells: dict[str, str], root: str) -> Row:
    row: Row = dict(cells)
    for name in ("genre", "artist", "album", "offset", "duration"):
        if cells.get(name, "").lower() in _NO_VALUE:
            del row[name]
    if "location" not in row:
        raise ValueError("it has no path; fill it in or delete the line")
    path = cells["location"].replace("\\", "/")
    row["location"] = _resolve(path, root)
    if row["location"].startswith(("http://", "https://")):
        row["url"] = row["location"]

    if "offset" not in row:
        row.pop("duration", None)  # on its own it is the song's length, not an excerpt's
    for name in row.keys() & {"offset", "duration"}:
        try:
            row[name] = seconds(cells[name])
        except ValueError as error:
            raise ValueError(f"{name} is {cells[name]!r}: {error}") from None
    if row.get("duration") == 0:
        raise ValueError("duration is 0")
    excerpt = f"@{row['offset']:.10g}" if "offset" in row else ""
    row.setdefault("id", path.removeprefix("./") + excerpt)

    # MTG-Jamendo's tags are "genre---rock", "instrument---piano" and so on.
    tags = [tag.removeprefix(_MTG_GENRE) for tag in split_list(row.get("tags", ""))]
    genres = split_list(row.get("genre", ""))
    row["tags"] = [tag for tag in tags if "---" not in tag] or (genres if len(genres) > 1 else [])
    row["genre"] = sole(
        genres if genres or _MTG_GENRE not in cells.get("tags", "") else row["tags"]
    )
    return row


def split_list(cell: str) -> list[str]:
    return [name for part in cell.replace(";", "|").split("|") if (name := part.strip())]


def _resolve(path: str, root: str) -> str:
    if "://" in path:
        return path if path.startswith(("http://", "https://")) else storage.absolute(path)
    if _WINDOWS_DRIVE.match(path):
        raise ValueError(f"{path} is on a Windows drive; make paths relative to the table")
    if storage.is_s3(root) and not path.startswith("/"):
        return "s3://" + posixpath.normpath(posixpath.join(root.removeprefix("s3://"), path))
    location = posixpath.normpath(posixpath.join(root, os.path.expanduser(path)))
    if location.isascii():
        return location
    # macOS and spreadsheets disagree on whether "é" is one code point or two.
    forms = [location, *(unicodedata.normalize(form, location) for form in ("NFC", "NFD"))]
    return next(filter(os.path.exists, forms), location)
