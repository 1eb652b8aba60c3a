"""Three files that list the training, validation and test tracks."""

from collections import defaultdict

from genre_ray import progress
from genre_ray.corpus import file_kinds, listing, texts
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.grids import UnknownSourceError
from genre_ray.corpus.gtzan import path_key
from genre_ray.errors import GenreRayError
from genre_ray.wording import counted, some

Key = tuple[str, ...]


def add_split(rows: list[Row], list_uris: list[str]) -> None:
    """Set `split`. A list names tracks by id, or by as much of their paths as tells them apart.

    A list's tags replace the track's: MTG-Jamendo's official splits leave some tags out.
    """
    by_id = {row["id"]: [row] for row in rows}
    by_ending: dict[Key, list[Row]] = defaultdict(list)
    for row in rows:
        row["split"] = None
        key = path_key(row["location"])
        for start in range(len(key)):
            by_ending[key[start:]].append(row)

    unknown, retagged = [], 0
    for part, uri in zip(("train", "validation", "test"), list_uris, strict=True):
        for entry, tags in _entries(uri):
            key = path_key(entry)
            found = by_id.get(entry) or by_ending.get(key) or _in_other_copy(key, by_ending)
            if len({row["location"] for row in found}) > 1 and len(key) < 2:
                files = some(sorted({row["location"] for row in found}), 2)
                raise GenreRayError(f"{entry} in {uri} could be {files}: give its folder too")
            if not found:
                unknown.append(entry)
            for row in found:
                if row["split"] not in (None, part):
                    raise GenreRayError(f"{entry} is listed for both {row['split']} and {part}")
                row["split"] = part
                if tags and set(tags) != set(row["tags"] or []):
                    row["tags"], retagged = tags, retagged + 1
    if not any(row["split"] for row in rows):
        raise GenreRayError(f"{', '.join(list_uris)} name no track of this catalogue")
    if retagged:
        progress.say(f"The lists give {counted(retagged, 'track')} other tags, which are used")
    if unknown:
        progress.say(
            f"The lists name {len(unknown):,} tracks that are not here: {some(unknown, 2)}"
        )


def _in_other_copy(key: Key, by_ending: dict[Key, list[Row]]) -> list[Row]:
    """A list made elsewhere has other folders above the set's own."""
    for start in range(1, len(key) - 1):
        if found := by_ending.get(key[start:]):
            return found if len({row["location"] for row in found}) == 1 else []
    return []


def _entries(uri: str) -> list[tuple[str, list[str]]]:
    """A table's paths and tags, as MTG-Jamendo's splits have; else one path or id a line."""
    try:
        return listing.read_paths(uri)
    except UnknownSourceError:
        lines = [line.split("\t") for line in texts.read_lines(uri)]
    return [
        (next((c for c in cells if file_kinds.ending(c) in file_kinds.AUDIO), cells[0]), [])
        for cells in lines
    ]
