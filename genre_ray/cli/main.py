"""The `genre-ray` command."""

import atexit
import gc
import sys
import traceback
from collections.abc import Sequence

from pydantic import ValidationError

from genre_ray import __version__
from genre_ray.cli.commands import COMMANDS
from genre_ray.cli.config import settings_for
from genre_ray.cli.options import explain, suggestion
from genre_ray.cli.terminal import printable, quiet_terminal
from genre_ray.errors import GenreRayError

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's 700 slows imports and big tables


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    if not words or words[0] in ("-h", "--help", "--version"):
        print(__version__ if words and words[0] == "--version" else _overview())
        return 0
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or leaving would sweep all of torch's objects first
    try:
        _execute(words[0], words[1:])
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on from here.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        return 0
    except ValidationError as error:
        return _fail(explain(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except GenreRayError as error:
        return _fail(str(error))
    return 0


def _execute(name: str, words: Sequence[str]) -> None:
    commands = {command.name: command for command in COMMANDS}
    if name not in commands:
        raise GenreRayError(f"there is no command {name!r}{suggestion(name, commands)}")
    settings = settings_for(commands[name], words, COMMANDS)
    with quiet_terminal() as terminal:
        try:
            commands[name].carry_out(terminal, settings)
        except (GenreRayError, ValidationError, OSError):
            raise
        except Exception as error:
            traceback.print_exc()
            summary = (str(error).strip().splitlines() or [""])[-1]
            raise GenreRayError(
                f"{type(error).__name__}: {summary} (log: {terminal.log})"
            ) from None


def _fail(message: str) -> int:
    print(f"error: {printable(message)}", file=sys.stderr)
    return 1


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
