"""Polite HTTP."""

import time
from typing import NamedTuple
from urllib.parse import urlsplit

import requests

from genre_ray import __version__
from genre_ray.errors import GenreRayError

ATTEMPTS = 7
MAX_DOWNLOAD_BYTES = 2 << 30

_LONGEST_WAIT_SECONDS = 300
_ATTEMPTS_AT_500 = 3


class RefusedError(GenreRayError):
    """The server will not give this one thing, and asking again will not help."""


class UnansweredError(GenreRayError):
    """The server, or the way to it, keeps failing."""


class Reply(NamedTuple):
    body: bytes
    file_size: int | None  # if the body is only a range of the file


class Client:
    """Keeps to a rate and backs off. Its errors never quote a URL's query, which holds keys."""

    def __init__(self, requests_per_second: float) -> None:
        self._gap = 1 / requests_per_second
        self._next_request = 0.0
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"genre-ray/{__version__}"

    def get(self, url: str, parameters: dict[str, str] | None = None) -> bytes:
        return self._request(url, parameters, {}, ATTEMPTS).body

    def download(
        self, url: str, parameters: dict[str, str] | None, span: range | None = None
    ) -> Reply:
        """A file, or perhaps only its bytes in `span`. Jamendo answers 500 for an invalid id."""
        headers = {"Range": f"bytes={span[0]}-{span[-1]}"} if span else {}
        return self._request(url, parameters, headers, _ATTEMPTS_AT_500)

    def back_off(self, attempt: int, *, at_least: float = 0) -> None:
        wait = min(max(at_least, self._gap * 2 ** (attempt + 1)), _LONGEST_WAIT_SECONDS)
        self._next_request = time.monotonic() + wait

    def _request(
        self, url: str, query: dict[str, str] | None, headers: dict[str, str], attempts_at_500: int
    ) -> Reply:
        host = urlsplit(url).hostname
        for attempt in range(ATTEMPTS):
            time.sleep(max(0, self._next_request - time.monotonic()))
            self._next_request = time.monotonic() + self._gap
            asked_wait = "0"
            try:
                with self._session.get(
                    url, params=query, headers=headers, timeout=30, stream=True
                ) as reply:
                    if reply.ok:
                        return Reply(_body(reply), _file_size(reply))
                    status, asked_wait = reply.status_code, reply.headers.get("Retry-After", "")
                    fault = f"HTTP {status}"
                    is_final = status == 500 and attempt + 1 >= attempts_at_500
                    if is_final or (status < 500 and status not in (408, 429)):
                        raise RefusedError(f"{host} answered {fault}")
            except requests.RequestException as error:
                fault = type(error).__name__
            self.back_off(attempt, at_least=int(asked_wait) if asked_wait.isdecimal() else 0)
        raise UnansweredError(f"{host} keeps failing ({fault}): run this again later")


def _file_size(reply: requests.Response) -> int | None:
    size = reply.headers.get("Content-Range", "").rpartition("/")[2]
    return None if reply.status_code != 206 else int(size) if size.isdecimal() else 0


def _body(reply: requests.Response) -> bytes:
    body = bytearray()
    for chunk in reply.iter_content(1 << 20):
        body += chunk
        if len(body) > MAX_DOWNLOAD_BYTES:
            raise RefusedError("the file is larger than 2 GiB")
    return bytes(body)
