"""A remote object as a file. Only what is read is fetched: an excerpt is a fraction of a song."""

import io
from collections import deque
from collections.abc import Callable
from typing import Any

_LEAST_BYTES = 1 << 17
_MOST_BYTES = 1 << 22
_KEPT_RANGES = 4  # demuxers glance at the end of a file and come back

Fetch = Callable[[int, int], tuple[bytes, int]]
"""(start, count) -> those bytes, as far as the object has them, and its whole size."""


class RangeReader(io.RawIOBase):
    """Each request costs a round trip, so ranges grow for as long as reading goes straight on."""

    def __init__(self, fetch: Fetch, ahead: int) -> None:
        self._fetch, self._position = fetch, 0
        self._ranges: deque[tuple[int, bytes]] = deque(maxlen=_KEPT_RANGES)
        self._load(ahead)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        start, content = self._range_here()
        piece = memoryview(content)[self._position - start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _range_here(self) -> tuple[int, bytes]:
        count = 0
        for start, content in self._ranges:
            if start <= self._position < start + len(content):
                return start, content
            if self._position == start + len(content):
                count = 2 * len(content)
        self._load(count)
        return self._ranges[-1]

    def _load(self, count: int) -> None:
        content, self._size = self._fetch(
            self._position, min(max(count, _LEAST_BYTES), _MOST_BYTES)
        )
        self._ranges.append((self._position, content))
