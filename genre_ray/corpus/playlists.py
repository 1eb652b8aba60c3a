"""What players export: M3U, PLS, bare lists of paths, and the XML of iTunes, rekordbox and XSPF."""

import plistlib
import re
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import storage
from genre_ray.corpus import columns, file_kinds, grids, texts
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.grids import UnknownSourceError
from genre_ray.errors import GenreRayError
from genre_ray.storage.base import with_retries

# EXTINF is "artist - title" from some players and "title - artist" from others, so it stays whole.
_DIRECTIVE = re.compile(r"#EXT(?:INF:[^,]*,(?P<title>.*)|GENRE:(?P<genre>.*))", re.IGNORECASE)
_LIBRARY_FIELDS = {
    "Location": "location",
    "Name": "title",
    "Artist": "artist",
    "Album": "album",
    "Genre": "genre",
}
_XSPF_FIELDS = {"location": "location", "title": "title", "creator": "artist", "album": "album"}


def entries(text: str) -> dict[int, Row]:
    """The tracks of an M3U or PLS playlist, by line. One that is played again counts once."""
    is_pls = text.lstrip().lower().startswith("[playlist]")
    found: dict[str, tuple[int, Row]] = {}
    known: Row = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if is_pls:
            line = entry[1] if (entry := re.fullmatch(r"(?i)file\d+\s*=(.*)", line)) else ""
        if directive := _DIRECTIVE.match(line):
            known |= {name: value for name, value in directive.groupdict().items() if value}
        elif line and not line.startswith("#"):
            found.setdefault(line, (number, known | {"location": line}))
            known = {}
    return dict(found.values())


def bare_paths(content: bytes) -> pa.Table | None:
    """A list with one path a line, as `find` and Explorer's "Copy as path" write it, or None."""
    lines = texts.split_lines(content).cast(pa.string())
    paths = grids.cleaned(pc.utf8_trim(pc.utf8_trim_whitespace(lines), '"'))
    is_comment = pc.and_not(pc.starts_with(paths, "#"), file_kinds.names_audio(paths))
    paths = columns.blanked(paths, is_comment)
    if not file_kinds.mostly_audio(paths) or pc.match_substring(paths, "\t").true_count:
        return None
    return pa.table({"location": paths, grids.LINE: np.arange(len(paths)) + 1})


def xml_root(uri: str) -> str:
    def read() -> str:
        with storage.open_file(uri) as file:
            _, root = next(ElementTree.iterparse(file, ["start"]))
            return root.tag.rpartition("}")[2]

    try:
        return with_retries(read)
    except ElementTree.ParseError as error:
        raise GenreRayError(f"{uri} is not valid XML: {error}") from None


def library_tracks(uri: str) -> dict[int, Row]:
    """The tracks of an XML library or playlist, by their number in it."""
    kind = xml_root(uri)
    try:
        if kind == "plist":
            library = plistlib.loads(storage.read(uri))
            found = library.get("Tracks", {}) if isinstance(library, dict) else {}
            tracks = list(map(_library_track, found.values()))
        elif kind == "DJ_PLAYLISTS":
            elements = ElementTree.fromstring(storage.read(uri)).iterfind("COLLECTION/TRACK")
            tracks = [_library_track(element.attrib) for element in elements]
        elif kind == "playlist":
            elements = ElementTree.fromstring(storage.read(uri)).iterfind("{*}trackList/{*}track")
            tracks = list(map(_xspf_track, elements))
        else:
            raise UnknownSourceError(
                f"{uri} is <{kind}> XML, a format that is not read: export M3U or CSV instead"
            )
    except (ElementTree.ParseError, ExpatError, ValueError) as error:
        raise GenreRayError(f"{uri} is not valid XML: {error}") from None
    return dict(enumerate(tracks, start=1))


def _library_track(fields: dict[str, Any]) -> Row:
    return {name: fields.get(field) for field, name in _LIBRARY_FIELDS.items()}


def _xspf_track(element: ElementTree.Element) -> Row:
    row = {name: element.findtext("{*}" + field, "") for field, name in _XSPF_FIELDS.items()}
    return row if ":" in row["location"] else row | {"location": unquote(row["location"])}
