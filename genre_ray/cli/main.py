"""The `genre-ray` command."""

import atexit
import gc
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from pydantic import ValidationError

from genre_ray import __version__
from genre_ray.cli.commands import COMMANDS
from genre_ray.cli.config import settings_for
from genre_ray.cli.options import explain, suggestion
from genre_ray.cli.terminal import printable, quiet_terminal
from genre_ray.errors import GenreRayError

_CLEARING_UP_SECONDS = 10  # `timeout` and a closing terminal each send their signal twice
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's 700 slows imports and big tables


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    if not words or words[0] in ("-h", "--help", "--version"):
        print(__version__ if words and words[0] == "--version" else _overview())
        return 0
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_last_collection)
    with _stop_signals() as received:
        try:
            _execute(words[0], words[1:])
        except KeyboardInterrupt:
            return _stopped(received[0] if received else signal.SIGINT)
        except (GenreRayError, ValidationError, OSError) as error:
            # Ray's processes may have had the signal too, which makes the clearing up fail.
            return _stopped(received[0]) if received else _failed(error)
    return 0


def _skip_last_collection() -> None:
    """Leaving would sweep all of torch's objects first. Triton lists any of its own that remain."""
    if "triton" not in sys.modules:
        gc.freeze()


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Make SIGTERM and SIGHUP act as Ctrl-C does. Gives the list of those that have come."""
    received: list[int] = []
    deaf_until = 0.0

    def stop(number: int, _: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEARING_UP_SECONDS
            received.append(number)
            raise KeyboardInterrupt

    with ExitStack() as undo:
        for number in (signal.SIGTERM, signal.SIGHUP):
            is_free = signal.getsignal(number) == signal.SIG_DFL  # not so under `nohup`
            if is_free and threading.current_thread() is threading.main_thread():
                undo.callback(signal.signal, number, signal.signal(number, stop))
        yield received


def _execute(name: str, words: Sequence[str]) -> None:
    commands = {command.name: command for command in COMMANDS}
    if name not in commands:
        raise GenreRayError(f"there is no command {name!r}{suggestion(name, commands)}")
    settings = settings_for(commands[name], words, COMMANDS)
    with quiet_terminal() as terminal:
        try:
            commands[name].carry_out(terminal, settings)
        except GenreRayError, ValidationError, BrokenPipeError:
            raise
        except (Exception, SystemExit) as error:  # a library's exit would be a silent one
            if isinstance(error, OSError) and (error.filename or not error.errno):
                raise  # it names its path, or was given a message
            traceback.print_exc()
            summary = (str(error).strip().splitlines() or [""])[-1]
            raise GenreRayError(
                f"{type(error).__name__}: {summary} (log: {terminal.log})"
            ) from None


def _stopped(signal_number: int) -> int:
    _say("Stopped. Run the same command again to go on from here.")
    return 128 + signal_number  # as a shell reports it


def _failed(error: Exception) -> int:
    if isinstance(error, BrokenPipeError) and _is_output_closed():  # as under `| head`
        return 0
    message = explain(error) if isinstance(error, ValidationError) else str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    _say(f"error: {printable(message)}")
    return 1


def _is_output_closed() -> bool:
    watch = select.poll()
    watch.register(1, select.POLLERR | select.POLLHUP)
    return bool(watch.poll(0))


def _say(line: str) -> None:
    with suppress(OSError):  # the terminal may have hung up
        print(line, file=sys.stderr, flush=True)


def _overview() -> str:
    lines = [f"  {command.name:<11}{command.summary}" for command in COMMANDS]
    return "\n".join(
        [
            "usage: genre-ray COMMAND [options]\n",
            "Scattering features and pre-trained networks for music classification, on Ray.\n",
            *lines,
            "\nStart with `genre-ray demo`. `genre-ray COMMAND --help` gives its options.",
        ]
    )
