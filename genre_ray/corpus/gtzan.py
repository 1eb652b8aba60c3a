"""GTZAN's file names, Sturm's artist index, and lists such as the fault-filtered split."""

import re
from pathlib import PurePosixPath

from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError

_CLIP = re.compile(r"([a-z]+)\.(\d{5})\.\w+", re.IGNORECASE)


def genre_in_name(path: str) -> str | None:
    match = _CLIP.fullmatch(PurePosixPath(path).name)
    return match[1].lower() if match else None


def add_artists(rows: list[Row], index_uri: str) -> None:
    """Fill in artist and title from lines of `file ::: artist ::: title`."""
    entries = {}
    for line in _lines(index_uri):
        name, *known = (part.strip() for part in line.split(":::"))
        entries[_clip(name)] = {k: v for k, v in zip(("artist", "title"), known, strict=False) if v}
    if not any(entries.get(_clip(row["location"])) for row in rows):
        raise GenreRayError(f"{index_uri} names no track of this catalogue")
    for row in rows:
        row.update(entries.get(_clip(row["location"]), {}))


def add_split(rows: list[Row], list_uris: list[str]) -> None:
    """Set `split` from three lists of file names. Tracks in none of them get no split."""
    parts: dict[str, str] = {}
    for part, uri in zip(("train", "validation", "test"), list_uris, strict=True):
        for line in _lines(uri):
            if parts.setdefault(_clip(line), part) != part:
                raise GenreRayError(f"{line} is listed for both {parts[_clip(line)]} and {part}")
    for row in rows:
        row["split"] = parts.get(_clip(row["location"], with_folder=True)) or parts.get(
            _clip(row["location"], with_folder=False)
        )
    if not any(row["split"] for row in rows):
        raise GenreRayError(f"{', '.join(list_uris)} name no track of this catalogue")


def _lines(uri: str) -> list[str]:
    lines = (line.strip() for line in tables.read_text(uri).splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _clip(path: str, *, with_folder: bool = True) -> str:
    """Copies of a set differ in their extensions. GTZAN's names are unique without a folder."""
    file = PurePosixPath(path.replace("\\", "/").lower())
    return (
        f"{file.parent.name}/{file.stem}".lstrip("/")
        if with_folder and not genre_in_name(file.name)
        else file.stem
    )
