"""Reading many files in turn without waiting for each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.pool import AsyncResult, ThreadPool

MOST_AHEAD = 8


def read_ahead[Name, Content](
    read: Callable[[Name], Content], names: Iterable[Name], ahead: int = MOST_AHEAD
) -> Iterator[Content]:
    """As `map`, with up to `ahead` further reads under way on other threads."""
    reading: deque[AsyncResult[Content]] = deque()
    with ThreadPool(ahead) as pool:  # unlike an executor's, its threads do not hold up Ctrl-C
        for name in names:
            reading.append(pool.apply_async(read, [name]))
            if len(reading) > ahead:
                yield reading.popleft().get()
        while reading:
            yield reading.popleft().get()
