"""From tags to one label a track, and the first paper's selection of Jamendo tracks."""

import random
from collections import Counter

from genre_ray import progress
from genre_ray.corpus import listing
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.cells import read_cells
from genre_ray.corpus.grids import LINE, TOTAL, Header, column_key
from genre_ray.corpus.spelling import one_spelling, spelling_key
from genre_ray.corpus.tags import family_and_name, sole, split_cells, tag
from genre_ray.errors import GenreRayError
from genre_ray.wording import tally

GenreMap = dict[str, str]

# Only other spellings and plain sub-genres. Hybrids such as "poprock" map to nothing.
GTZAN: GenreMap = {
    name: genre
    for genre, others in {
        "blues": [],
        "classical": ["classique", "baroque"],
        "country": [],
        "disco": [],
        "hiphop": ["rap"],
        "jazz": [],
        "metal": ["heavymetal", "deathmetal", "blackmetal", "thrashmetal"],
        "pop": [],
        "reggae": [],
        "rock": ["classicrock", "hardrock", "rocknroll", "rockroll"],
    }.items()
    for name in [genre, *others]
}

_GENRE_COLUMNS = ("genre", "label", "class", "genres")
_TIERS = ("album, track and tags agree", "album and track agree", "track genre alone")


def read_genre_map(uri: str) -> GenreMap:
    """By `spelling_key`. A tag whose genre is blank maps to nothing, as one that is absent does."""
    cells = read_cells(uri, Header(["tag", "tags"], _GENRE_COLUMNS))
    named = {column_key(name): cells[name] for name in cells.column_names}
    genres = next((named[name] for name in _GENRE_COLUMNS if name in named), None)
    if genres is None:
        raise GenreRayError(f"{uri} has no column named genre: add or correct its header")
    tags = split_cells(named["tag"] if "tag" in named else named["tags"], commas=False)
    mapping: dict[str, str | None] = {}
    for line, names, genre in zip(
        cells[LINE].to_pylist(), tags.to_pylist(), one_spelling(genres.to_pylist()), strict=True
    ):
        if genre and genre.lower() in listing.NO_VALUE:
            genre = None
        if not names and genre and not genre.isdecimal():
            raise GenreRayError(f"{uri}, line {line}: it has a genre but no tag; fill that in")
        for name in names:
            is_total = TOTAL.fullmatch(name) and (genre or "0").isdecimal()
            if not is_total and mapping.setdefault(_key(name), genre) != genre:
                raise GenreRayError(f"{uri}, line {line}: {name!r} is mapped to two genres")
    if not any(mapping.values()):
        raise GenreRayError(f"{uri} maps no tag to a genre")
    return {key: genre for key, genre in mapping.items() if genre}


def apply_genre_map(rows: list[Row], mapping: GenreMap) -> None:
    """Label by the track's own genre where it has one, else by its tags."""
    unmapped: Counter[str] = Counter()
    for row in rows:
        names = [row["genre"]] if row["genre"] else row["tags"] or []
        genres = [mapping.get(_key(name)) for name in names]
        row["genre"] = sole(genres)
        if not any(genres):
            unmapped.update(names)
    if unmapped:
        progress.say(f"Mapped to no genre ({tally(unmapped, 6)})")


def select_as_in_paper(rows: list[Row], mapping: GenreMap, *, quota: int, seed: int) -> list[Row]:
    """Section 3 of Kleć and Koržinek: fill each genre's quota from the surest tier down."""
    apply_genre_map(rows, mapping)
    candidates = sorted((row for row in rows if row["genre"]), key=lambda row: row["id"])
    random.Random(seed).shuffle(candidates)
    for row in candidates:
        album = mapping.get(_key(row.get("album_genre") or ""))
        tags = sole(mapping.get(_key(name)) for name in row["tags"] or [])
        row["tier"] = "3" if album != row["genre"] else "1" if tags == row["genre"] else "2"

    chosen: dict[str, list[Row]] = {genre: [] for genre in sorted(set(mapping.values()))}
    for row in sorted(candidates, key=lambda row: row["tier"]):
        if len(chosen[row["genre"]]) < quota:
            chosen[row["genre"]].append(row)
    progress.say("Tiers: " + "; ".join(f"{n} = {tier}" for n, tier in enumerate(_TIERS, start=1)))
    for genre, part in chosen.items():
        tiers = Counter(row["tier"] for row in part)
        counts = ", ".join(f"tier {tier}: {tiers[tier]}" for tier in "123")
        progress.say(f"  {genre}: {len(part)} ({counts})")
    return sorted((row for part in chosen.values() for row in part), key=lambda row: row["id"])


def _key(name: str) -> str:
    """A map may say `genre---rock` or `rock`."""
    return spelling_key(tag(*family_and_name(name)))
