"""What a store offers, and how its passing faults are outwaited."""

import random
import re
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO, Literal, NamedTuple, Protocol

from genre_ray.errors import StorageUnavailableError

RETRY_SECONDS = 600


class FileInfo(NamedTuple):
    uri: str
    size: int
    version: str  # the ETag, or the modification time
    written: float  # in seconds since 1970


OnSkip = Callable[[str, Literal["hidden", "dead link", "unreadable"]], None]
"""Told of each file or folder that a walk leaves out, and why."""

# Programs hide ".git", "._song.mp3" and drafts; people write "...And More" and ".38 Special".
_TITLE = re.compile(r"\.(\.|\d|[^\W_]+ )")


def is_hidden(name: str) -> bool:
    return name.startswith(".") and (name.endswith(".part") or not _TITLE.match(name))


class Store(Protocol):
    """Raises FileNotFoundError, PermissionError or StorageUnavailableError."""

    def open(self, uri: str, ahead: int) -> BinaryIO: ...
    def read(self, uri: str) -> bytes: ...
    def write(self, uri: str, content: bytes, *, replace: bool) -> None: ...
    def delete(self, uri: str) -> None: ...
    def delete_folder(self, uri: str) -> None: ...
    def is_file(self, uri: str) -> bool: ...
    def walk(self, uri: str, on_skip: OnSkip | None) -> Iterator[FileInfo]: ...
    def describe(self, sorted_uris: list[str]) -> Iterator[FileInfo]: ...
    def check_access(self, uri: str) -> None: ...


def with_retries[T](action: Callable[[], T]) -> T:
    """Repeat `action`, backing off, for as long as an outage may last."""
    deadline = time.monotonic() + RETRY_SECONDS
    pause = 0.25
    while True:
        try:
            return action()
        except StorageUnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(pause * random.SystemRandom().uniform(0.5, 1))
            pause = min(2 * pause, 8)
