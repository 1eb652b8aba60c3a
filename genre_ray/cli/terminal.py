"""Results on standard output, progress on standard error, and everything else in a log file."""

import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TextIO

from genre_ray import progress
from genre_ray.cli import crashes

_PLAIN_INTERVAL_SECONDS = 15
# A file name or a tag could otherwise send commands to the terminal.
_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")


def printable(value: Any) -> str:
    return "" if value is None else str(value).translate(_CONTROLS)


class Terminal:
    def __init__(self, output: TextIO, errors: TextIO, log: str) -> None:
        self.output, self.log = output, log
        self._errors = errors
        self._bars: Any = None
        self._tasks: dict[str, _Clock] = {}

    def print(self, line: str) -> None:
        self.close()
        print(printable(line), file=self.output, flush=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        from rich.cells import cell_len

        cells = [[printable(value) for value in row] for row in (header, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for row in cells if len(cells) > 1 else ():
            padded = (c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True))
            self.print("  ".join(padded).rstrip())

    def __call__(self, event: progress.Event) -> None:
        if isinstance(event, str):
            self.say(event)
        elif event.done < event.total:
            self._advance(event)
        elif event.task in self._tasks:
            elapsed = self._tasks.pop(event.task).elapsed()
            self.say(
                f"{event.task}: done in {_duration(elapsed)}"
                + f", {event.detail}" * bool(event.detail)
            )

    def say(self, line: str) -> None:
        self.close()
        print(printable(line), file=self._errors, flush=True)

    def close(self) -> None:
        """Take the progress bar off the screen."""
        if self._bars:
            self._bars.stop()
            self._bars = None

    def _advance(self, step: progress.Step) -> None:
        clock = self._tasks.setdefault(step.task, _Clock(step.done))
        parts = [f"{int(step.done):,}/{step.total:,}", step.detail, clock.time_left(step)]
        status = ", ".join(filter(None, parts))
        if self._errors.isatty():
            self._draw(step, status)
        elif time.monotonic() - clock.shown_at >= _PLAIN_INTERVAL_SECONDS:
            clock.shown_at = time.monotonic()
            self.say(f"{step.task}: {status}")

    def _draw(self, step: progress.Step, status: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn

        if not self._bars:
            self._bars = Progress(
                SpinnerColumn(),
                "{task.description}",
                BarColumn(),
                "{task.fields[status]}",
                console=Console(
                    file=self._errors,
                    width=os.get_terminal_size(self._errors.fileno()).columns or 80,
                ),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bars.add_task("", status="")
            self._bars.start()
        (task,) = self._bars.task_ids
        self._bars.update(
            task, description=step.task, completed=step.done, total=step.total, status=status
        )


class _Clock:
    def __init__(self, done: float) -> None:
        self._started, self._done_at_start = time.monotonic(), done
        self.shown_at = -float("inf")

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def time_left(self, step: progress.Step) -> str:
        if step.done <= self._done_at_start:
            return ""
        pace = self.elapsed() / (step.done - self._done_at_start)
        return f"{_duration(pace * (step.total - step.done))} left"


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


@contextmanager
def quiet_terminal() -> Iterator[Terminal]:
    """Send what Ray and other libraries print, from C or child processes too, to a log file."""
    descriptor, log = tempfile.mkstemp(prefix="genre-ray-", suffix=".log")
    with ExitStack() as undo:  # every step runs, though the terminal is gone or the disk is full
        undo.callback(_delete_if_empty, Path(log))
        undo.callback(os.close, descriptor)
        undo.enter_context(crashes.reported(log))
        output, errors = (undo.enter_context(_diverted(each, descriptor)) for each in (1, 2))
        terminal = Terminal(output, errors, log)
        undo.callback(terminal.close)
        with progress.reporting_to(terminal):
            yield terminal


@contextmanager
def _diverted(descriptor: int, log_descriptor: int) -> Iterator[TextIO]:
    """Point standard output (1) or error (2) at the log. Gives a stream to where it led."""
    with open(os.dup(descriptor), "w", errors="backslashreplace") as original:
        os.dup2(log_descriptor, descriptor)
        try:
            yield original
        finally:
            with suppress(OSError):
                (sys.stdout if descriptor == 1 else sys.stderr).flush()
            os.dup2(original.fileno(), descriptor)


def _delete_if_empty(log: Path) -> None:
    with suppress(FileNotFoundError):  # old files in the temporary folder get swept
        if not log.stat().st_size:
            log.unlink()
