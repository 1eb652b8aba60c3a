"""Options from the command line, over those of a config file."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from genre_ray import storage
from genre_ray.cli.options import DEFAULT_CONFIG, Command, parser_for, suggestion
from genre_ray.errors import GenreRayError


def settings_for(
    command: Command, words: Sequence[str], commands: Sequence[Command]
) -> dict[str, Any]:
    """The command line over the config file's section for the command, over its top level."""
    typed = vars(parser_for(command).parse_intermixed_args(words))
    typed = {name: value for name, value in typed.items() if value not in (None, [])}
    return command.settings(_configured(typed.pop("config", None), command, commands) | typed)


def _configured(path: str | None, command: Command, commands: Sequence[Command]) -> dict[str, Any]:
    path = path or os.environ.get("GENRE_RAY_CONFIG")
    if not path and not Path(DEFAULT_CONFIG).is_file():
        return {}
    path = path or DEFAULT_CONFIG
    try:
        content = tomllib.loads(storage.read(storage.absolute(path)).decode("utf-8-sig"))
    except ValueError as error:
        raise GenreRayError(f"{path} is not valid UTF-8 TOML: {error}") from None
    known = {each.name: each.names() for each in commands}
    top = {key: value for key, value in content.items() if not isinstance(value, dict)}
    values = _checked(top, set().union(*known.values()), path)
    values = {key: value for key, value in values.items() if key in known[command.name]}
    for key in content.keys() - top.keys():
        if key.lower() not in known:
            raise GenreRayError(
                f"{path} has a section [{key}], which is no command{suggestion(key, known)}"
            )
        section = _checked(content[key], known[key.lower()], f"[{key}] in {path}")
        values |= section if key.lower() == command.name else {}
    return values


def _checked(values: dict[str, Any], known: set[str], place: str) -> dict[str, Any]:
    renamed = {key.lower().replace("-", "_"): value for key, value in values.items()}
    if unknown := sorted(renamed.keys() - known):
        raise GenreRayError(
            f"{place} has an unknown option {unknown[0]!r}{suggestion(unknown[0], known)}"
        )
    return renamed
