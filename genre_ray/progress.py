"""How long work reports on itself. Silent unless a caller, such as the command line, listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Step(NamedTuple):
    task: str
    done: float
    total: int
    detail: str = ""


Event = Step | str
Listener = Callable[[Event], None]

listener: ContextVar[Listener] = ContextVar("listener", default=lambda event: None)


def advance(task: str, done: float, total: int, detail: str = "") -> None:
    if task:  # work that is not worth a bar has no name
        listener.get()(Step(task, done, total, detail))


def say(message: str) -> None:
    listener.get()(message)


@contextmanager
def reporting_to(new: Listener) -> Iterator[None]:
    token = listener.set(new)
    try:
        yield
    finally:
        listener.reset(token)
