"""From tags to one label a track, and the first paper's selection of Jamendo tracks."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from genre_ray import progress
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError

GenreMap = dict[str, str]

# Only other spellings and plain sub-genres. Hybrids such as "poprock" map to nothing.
GTZAN: GenreMap = {
    tag: genre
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
    for tag in [genre, *others]
}

_ID3V1 = """
    blues classicrock country dance disco funk grunge hiphop jazz metal newage oldies other pop
    r&b rap reggae rock techno industrial alternative ska deathmetal pranks soundtrack
    eurotechno ambient triphop vocal jazz+funk fusion trance classical instrumental acid house
    game soundclip gospel noise alternativerock bass soul punk space meditative instrumentalpop
    instrumentalrock ethnic gothic darkwave technoindustrial electronic popfolk eurodance dream
    southernrock comedy cult gangstarap top40 christianrap pop/funk jungle nativeamerican
    cabaret newwave psychedelic rave showtunes trailer lofi tribal acidpunk acidjazz polka retro
    musical rock&roll hardrock
""".split()  # noqa: SIM905

_TIERS = ("album, track and tags agree", "album and track agree", "track genre alone")


def id3_name(number: str | None) -> str | None:
    """The name of an ID3v1 genre. 0 is blues; 255 is the standard's "none"."""
    if not number or not number.isdecimal() or int(number) == 255:
        return None
    return _ID3V1[int(number)] if int(number) < len(_ID3V1) else f"id3-{number}"


def sole(genres: Iterable[str | None]) -> str | None:
    """The one genre among these, or None: the first of several would be arbitrary."""
    distinct = set(filter(None, genres))
    return distinct.pop() if len(distinct) == 1 else None


def read_genre_map(uri: str) -> GenreMap:
    mapping: GenreMap = {}
    for line, row in tables.read_rows(uri, required="tag", aliases={"label": "genre"}):
        if not row.keys() >= {"tag", "genre"}:
            raise GenreRayError(f"{uri}, line {line}: it needs both a tag and a genre")
        if mapping.setdefault(_key(row["tag"]), row["genre"]) != row["genre"]:
            raise GenreRayError(f"{uri}, line {line}: {row['tag']!r} is mapped to two genres")
    if not mapping:
        raise GenreRayError(f"{uri} maps no tag to a genre")
    return mapping


def apply_genre_map(rows: list[Row], mapping: GenreMap) -> None:
    """Label by the track's own genre where it has one, else by its tags."""
    for row in rows:
        names = [row["genre"]] if row.get("genre") else row.get("tags", [])
        row["genre"] = sole(mapping.get(_key(name)) for name in names)


def select_as_in_paper(rows: list[Row], mapping: GenreMap, *, quota: int, seed: int) -> list[Row]:
    """Section 3 of Kleć and Koržinek: fill each genre's quota from the surest tier down."""
    apply_genre_map(rows, mapping)
    candidates = sorted((row for row in rows if row["genre"]), key=lambda row: row["id"])
    random.Random(seed).shuffle(candidates)
    for row in candidates:
        album = mapping.get(_key(row.get("album_genre") or ""))
        tags = sole(mapping.get(_key(tag)) for tag in row.get("tags", []))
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


@lru_cache(maxsize=65536)
def _key(tag: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", tag).casefold())
