"""Jamendo's XML dump and its API, version 3."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from itertools import count
from typing import Any
from xml.etree import ElementTree

from genre_ray import progress, storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.tags import GENRE, sole, tag
from genre_ray.corpus.vocabulary import id3_name
from genre_ray.corpus.web import ATTEMPTS, Client
from genre_ray.errors import GenreRayError

PREFIX = "jamendo:"

_PAGE_ROWS = 200
_RATE_LIMITED = 6
_FAMILIES = {"genres": GENRE, "instruments": "instrument", "vartags": "mood/theme"}


def client_id() -> str:
    if not (value := os.environ.get("JAMENDO_CLIENT_ID")):
        raise GenreRayError("set JAMENDO_CLIENT_ID to your key from devportal.jamendo.com")
    return value


def read_dump(uri: str, audio_root: str, api_url: str) -> Iterator[Row]:
    """Tracks of the dump, one artist in memory at a time. Audio is expected as `ID.mp3`."""
    with storage.open_file(uri) as file:
        stream = gzip.open(file) if uri.lower().endswith(".gz") else file  # noqa: SIM115
        try:
            for _, element in ElementTree.iterparse(stream):
                if element.tag == "artist":
                    yield from _tracks_of(element, audio_root, api_url)
                    element.clear()
        except (ElementTree.ParseError, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise GenreRayError(f"{uri} is not a whole Jamendo dump: {error}") from None


def _tracks_of(artist: ElementTree.Element, audio_root: str, api_url: str) -> Iterator[Row]:
    for album in artist.iterfind("Albums/album"):
        for track in album.iterfind("Tracks/track[id]"):
            number = track.findtext("id", "").strip()
            yield {
                "id": number,
                "location": storage.join(audio_root, f"{number}.mp3"),
                # The dump predates download permissions; this endpoint enforces today's.
                "url": f"{api_url}/tracks/file?id={number}",
                "genre": id3_name(track.findtext("id3genre", "").strip()),
                "album_genre": id3_name(album.findtext("id3genre", "").strip()),
                "tags": [name.text for name in track.iterfind("Tags/tag/idstr") if name.text],
                "artist": artist.findtext("name"),
                "album": album.findtext("name"),
                "title": track.findtext("name"),
                "licence": track.findtext("license"),
            }


def read_api(tags: list[str], client: Client, api_url: str) -> Iterator[Row]:
    """Tracks with any of `tags`, or all tracks, that their artists allow to be downloaded."""
    query = {
        "client_id": client_id(),
        "format": "json",
        "limit": str(_PAGE_ROWS),
        "order": "id",
        "type": "single albumtrack",
        "include": "musicinfo",
        "audiodlformat": "mp32",
        "fullcount": "true",
    } | ({"fuzzytags": " ".join(tags)} if tags else {})
    offset = withheld = total = 0
    seen: set[str] = set()
    for page in count(1):
        reply = _rows_at(client, f"{api_url}/tracks", query, offset, total)
        total = _total(reply) or total
        # Tracks published while we page shift the rows, so some come twice.
        fresh = [record for record in reply["results"] if record["id"] not in seen]
        seen.update(record["id"] for record in fresh)
        for record in fresh:
            if record.get("audiodownload_allowed") and record.get("audiodownload"):
                yield _api_track(record)
            else:
                withheld += 1
        offset += len(reply["results"])
        if page % 25 == 0:
            progress.say(f"Listed {offset:,} tracks")
        is_last = len(reply["results"]) < _PAGE_ROWS and "next" not in reply["headers"]
        if not fresh or (offset >= total if total else is_last):
            break
    # Only a short last page shows that the count was a little high.
    if total - offset >= (_PAGE_ROWS if offset % _PAGE_ROWS else 1):
        raise GenreRayError(
            f"Jamendo has {total:,} tracks, but stopped listing at {offset:,}: run this again later"
        )
    if offset < total:
        progress.say(f"Jamendo counts {total:,} tracks, but listed only {offset:,}")
    if withheld:
        progress.say(f"{withheld} tracks may not be downloaded and are left out")


def _rows_at(
    client: Client, url: str, query: dict[str, str], offset: int, total: int
) -> dict[str, Any]:
    """The API now and then answers with no rows, so an empty page is asked for again."""
    for attempt in range(ATTEMPTS):
        reply = _page(client, url, query | {"offset": str(offset)})
        if reply["results"] or 0 < _total(reply) <= offset:
            break
        if offset < total:
            client.back_off(attempt)
    return reply


def _total(reply: dict[str, Any]) -> int:
    return int(reply["headers"].get("results_fullcount") or 0)


def _page(client: Client, url: str, query: dict[str, str]) -> dict[str, Any]:
    """Errors arrive inside HTTP 200, with empty results that would pass for the last page."""
    for attempt in range(ATTEMPTS):
        try:
            reply = json.loads(client.get(url, query))
            code = reply["headers"]["code"]
        except ValueError, KeyError, TypeError:
            raise GenreRayError(f"{url} did not answer as Jamendo's API does") from None
        if code == 0:
            return reply
        if code != _RATE_LIMITED:
            break
        client.back_off(attempt)
    message = str(reply["headers"].get("error_message")).replace(query["client_id"], "…")
    raise GenreRayError(f"Jamendo refused the request (code {code}): {message}")


def _api_track(record: dict[str, Any]) -> Row:
    found = record.get("musicinfo", {}).get("tags", {})
    return {
        "id": str(record["id"]),
        "location": record["audiodownload"],
        "url": record["audiodownload"],
        "genre": sole(found.get("genres", [])),
        "tags": [
            tag(family, name) for key, family in _FAMILIES.items() for name in found.get(key, [])
        ],
        "artist": record.get("artist_name"),
        "album": record.get("album_name"),
        "title": record.get("name"),
        "licence": record.get("license_ccurl") or None,
    }
