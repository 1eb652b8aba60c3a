"""Polite HTTP, and downloading a catalogue's tracks into the store."""

import time
from urllib.parse import quote, urlsplit

import requests

from genre_ray import __version__, progress, storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError

ATTEMPTS = 7
MAX_DOWNLOAD_BYTES = 2 << 30

_LONGEST_WAIT_SECONDS = 300


class RefusedError(GenreRayError):
    """The server will not give this one thing, and asking again will not help."""


class Client:
    """Keeps to a rate and backs off. Its errors never quote a URL's query, which holds keys."""

    def __init__(self, requests_per_second: float) -> None:
        self._gap = 1 / requests_per_second
        self._next_request = 0.0
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"genre-ray/{__version__}"

    def get(self, url: str, parameters: dict[str, str] | None = None) -> bytes:
        for attempt in range(ATTEMPTS):
            time.sleep(max(0, self._next_request - time.monotonic()))
            self._next_request = time.monotonic() + self._gap
            asked_wait = "0"
            try:
                with self._session.get(url, params=parameters, timeout=30, stream=True) as reply:
                    if reply.ok:
                        return _body(reply)
                    fault, asked_wait = (
                        f"HTTP {reply.status_code}",
                        reply.headers.get("Retry-After", ""),
                    )
                    if reply.status_code < 500 and reply.status_code not in (408, 429):
                        raise RefusedError(f"{urlsplit(url).hostname} answered {fault}")
            except requests.RequestException as error:
                fault = type(error).__name__
            self.back_off(attempt, at_least=int(asked_wait) if asked_wait.isdecimal() else 0)
        raise GenreRayError(
            f"{urlsplit(url).hostname} keeps failing ({fault}): run this again later"
        )

    def back_off(self, attempt: int, *, at_least: float = 0) -> None:
        wait = min(max(at_least, self._gap * 2 ** (attempt + 1)), _LONGEST_WAIT_SECONDS)
        self._next_request = time.monotonic() + wait


def fetch(
    rows: list[Row], folder: str, client: Client, keys: dict[str, dict[str, str]]
) -> list[Row]:
    """Download what `folder` lacks, and return the rows whose audio is at hand.

    `keys` gives query parameters for the URLs under a prefix; they are sent and never stored.
    """
    storage.check_access(folder)
    present = {file.uri for file in storage.walk(folder)}
    kept, refused = [], []
    for done, row in enumerate(rows, start=1):
        if url := row.get("url"):
            # Ids come from outside, so they must not be able to name another folder.
            name = quote(row["id"], safe="").replace(".", "%2E")
            row["location"] = storage.join(
                folder, name + (tables.suffix(urlsplit(url).path) or ".mp3")
            )
        try:
            if url and row["location"] not in present:
                key = next((key for prefix, key in keys.items() if url.startswith(prefix)), None)
                storage.write(row["location"], client.get(url, key))
            kept.append(row)
        except RefusedError as error:
            refused.append(f"{row['id']}: {error}")
        progress.advance("Downloading", done, len(rows))
    if refused:
        progress.say(
            f"{len(refused)} tracks could not be had and are left out, such as {refused[0]}"
        )
    return kept


def _body(reply: requests.Response) -> bytes:
    body = bytearray()
    for chunk in reply.iter_content(1 << 20):
        body += chunk
        if len(body) > MAX_DOWNLOAD_BYTES:
            raise RefusedError("the file is larger than 2 GiB")
    return bytes(body)
