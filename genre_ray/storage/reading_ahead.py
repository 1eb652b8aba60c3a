"""Reading many files in turn without waiting for each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Name = TypeVar("Name")
Content = TypeVar("Content")

MOST_AHEAD = 8


def read_ahead(
    read: Callable[[Name], Content], names: Iterable[Name], ahead: int = MOST_AHEAD
) -> Iterator[Content]:
    """As `map`, with up to `ahead` further reads under way on other threads."""
    pool = ThreadPoolExecutor(ahead)
    reading: deque[Future[Content]] = deque()
    try:
        for name in names:
            reading.append(pool.submit(read, name))
            if len(reading) > ahead:
                yield reading.popleft().result()
        while reading:
            yield reading.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
