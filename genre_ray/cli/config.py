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
    by_name = {each.name: each for each in commands}
    top = _normalised({k: v for k, v in content.items() if not isinstance(v, dict)}, path)
    sections = _normalised({k: v for k, v in content.items() if isinstance(v, dict)}, path)
    if top.keys() - command.names():  # only then, since it imports every stage
        _check_known(top, set().union(*(each.names() for each in commands)), path)
    for name, section in sections.items():
        if name not in by_name:
            raise GenreRayError(
                f"{path} has a section [{name}], which is no command{suggestion(name, by_name)}"
            )
        sections[name] = _normalised(section, f"[{name}] in {path}")
        _check_known(sections[name], by_name[name].names(), f"[{name}] in {path}")
    if command.name == "evaluate":  # a model for every command must not end cross-validation
        top.pop("model", None)
    # Numbers go on as text, to be judged as on the command line: `true` is no seed.
    values = top | sections.get(command.name, {})
    if "trust_remote_code" in values:  # the file may have come with a stranger's folder
        raise GenreRayError(f"{path} cannot set trust_remote_code: give it on the command line")
    return {k: str(v) if isinstance(v, int | float) else v for k, v in values.items()}


def _normalised(values: dict[str, Any], place: str) -> dict[str, Any]:
    renamed: dict[str, Any] = {}
    for key, value in values.items():
        if (name := key.lower().replace("-", "_")) in renamed:
            raise GenreRayError(f"{place} has {name!r} twice, in two spellings")
        renamed[name] = value
    return renamed


def _check_known(values: dict[str, Any], known: set[str], place: str) -> None:
    if unknown := sorted(values.keys() - known):
        raise GenreRayError(
            f"{place} has an unknown option {unknown[0]!r}{suggestion(unknown[0], known)}"
        )
