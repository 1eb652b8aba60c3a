"""GTZAN's file names, and Sturm's index of its artists."""

import re
import unicodedata
from pathlib import PurePosixPath

from genre_ray.corpus import texts
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError

_CLIP = re.compile(r"([a-z]+)\.(\d{5})\.\w+", re.IGNORECASE)


def genre_in_name(path: str) -> str | None:
    match = _CLIP.fullmatch(PurePosixPath(path).name)
    return match[1].lower() if match else None


def add_artists(rows: list[Row], index_uri: str) -> None:
    """Fill in artist and title from lines of `file ::: artist ::: title`."""
    entries = {}
    for line in texts.read_lines(index_uri):
        name, *known = (part.strip() for part in line.split(":::"))
        entries[_clip(name)] = {k: v for k, v in zip(("artist", "title"), known, strict=False) if v}
    if not any(entries.get(_clip(row["location"])) for row in rows):
        raise GenreRayError(f"{index_uri} names no track of this catalogue")
    for row in rows:
        row.update(entries.get(_clip(row["location"]), {}))


def _clip(path: str) -> str:
    return "/".join(path_key(path)[-2:])


def path_key(path: str) -> tuple[str, ...]:
    """A path's parts, less what differs between copies of a set: case, slashes and extension.

    GTZAN's names are unique without their folders.
    """
    plain = unicodedata.normalize("NFC", path).replace("\\", "/").lower()
    parts = PurePosixPath(re.sub(r"(\.low)?\.[a-z][a-z0-9]{1,4}$", "", plain)).parts
    return parts[-1:] if parts and genre_in_name(parts[-1] + ".au") else parts
