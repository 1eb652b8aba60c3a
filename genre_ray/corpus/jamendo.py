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
from genre_ray.corpus.genres import id3_name, sole
from genre_ray.corpus.web import ATTEMPTS, Client
from genre_ray.errors import GenreRayError

PREFIX = "jamendo:"

_PAGE_ROWS = 200
_RATE_LIMITED = 6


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
                "tags": [tag.text for tag in track.iterfind("Tags/tag/idstr") if tag.text],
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
    } | ({"fuzzytags": " ".join(tags)} if tags else {})
    offset = withheld = 0
    seen: set[str] = set()
    for page in count(1):
        reply = _page(client, f"{api_url}/tracks", query | {"offset": str(offset)})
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
        if not fresh or (len(reply["results"]) < _PAGE_ROWS and "next" not in reply["headers"]):
            break
    if withheld:
        progress.say(f"{withheld} tracks may not be downloaded and are left out")


def _page(client: Client, url: str, query: dict[str, str]) -> dict[str, Any]:
    """Errors arrive inside HTTP 200, with empty results that would pass for the last page."""
    for attempt in range(ATTEMPTS):
        try:
            reply = json.loads(client.get(url, query))
            code = reply["headers"]["code"]
        except (ValueError, KeyError, TypeError):
            raise GenreRayError(f"{url} did not answer as Jamendo's API does") from None
        if code == 0:
            return reply
        if code != _RATE_LIMITED:
            break
        client.back_off(attempt)
    message = str(reply["headers"].get("error_message")).replace(query["client_id"], "…")
    raise GenreRayError(f"Jamendo refused the request (code {code}): {message}")


def _api_track(record: dict[str, Any]) -> Row:
    genres = record.get("musicinfo", {}).get("tags", {}).get("genres", [])
    return {
        "id": str(record["id"]),
        "location": record["audiodownload"],
        "url": record["audiodownload"],
        "genre": sole(genres),
        "tags": genres,
        "artist": record.get("artist_name"),
        "album": record.get("album_name"),
        "title": record.get("name"),
        "licence": record.get("license_ccurl") or None,
    }
