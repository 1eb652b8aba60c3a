"""Command-line options and config files, both derived from the settings classes."""

import argparse
import difflib
import os
import tomllib
import typing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from genre_ray.errors import GenreRayError
from genre_ray.settings import Settings, option_name

DEFAULT_CONFIG = "genre-ray.toml"


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    example: str
    action: Callable[..., None]
    groups: Sequence[type[Settings]]  # `action` gets one of each
    positional: Sequence[str] = ("source",)
    hidden: dict[type[Settings], Iterable[str]] = field(default_factory=dict)

    def fields(self, group: type[Settings]) -> dict[str, FieldInfo]:
        hidden = set(self.hidden.get(group, ()))
        return {
            info.alias or name: info
            for name, info in group.model_fields.items()
            if name not in hidden
        }

    def names(self) -> set[str]:
        return {name for group in self.groups for name in self.fields(group)}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> typing.NoReturn:
        raise GenreRayError(f"{message} (see `{self.prog} --help`)")


def parser_for(command: Command) -> Parser:
    parser = Parser(
        prog=f"genre-ray {command.name}",
        usage=" ".join(["%(prog)s", *map(str.upper, command.positional), "[options]"]),
        description=f"{command.summary}\n\nexample:\n  genre-ray {command.name} {command.example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--config", metavar="FILE", help=f"TOML options (default: {DEFAULT_CONFIG})"
    )
    added = set()
    for group in command.groups:
        section = parser.add_argument_group(group.__doc__ or "Arguments")
        for name, info in command.fields(group).items():
            if name not in added:  # an option that two groups share, such as --seed, sets both
                added.add(name)
                _add(section, name, info, is_positional=name in command.positional)
    return parser


def settings_for(
    command: Command, words: Sequence[str], commands: Sequence[Command]
) -> list[Settings]:
    """The command line over the config file's section for the command, over its top level."""
    typed = vars(parser_for(command).parse_intermixed_args(words))
    typed = {name: value for name, value in typed.items() if value not in (None, [])}
    values = _configured(typed.pop("config", None), command, commands) | typed
    try:
        return [
            group(**{name: values[name] for name in command.fields(group) if name in values})
            for group in command.groups
        ]
    except ValidationError as error:
        raise GenreRayError(explain(error, command.positional)) from None


def explain(error: ValidationError, positional: Sequence[str] = ()) -> str:
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ")
    if not first["loc"]:
        return reason
    key = str(first["loc"][0])
    name = key.upper() if key in positional else option_name(key)
    if first["type"] == "missing":
        return f"{name} is required" if len(first["loc"]) == 1 else f"{name} needs more values"
    return f"{name} is {first['input']!r}: {reason[0].lower()}{reason[1:]}"


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _add(section: Any, name: str, info: FieldInfo, *, is_positional: bool) -> None:
    text = (info.description or "").replace("%", "%%")
    if is_positional:
        count = "*" if typing.get_origin(info.annotation) is list else "?"
        section.add_argument(name, nargs=count, default=None, metavar=name.upper(), help=text)
    elif info.annotation is bool:
        action = argparse.BooleanOptionalAction
        section.add_argument(
            option_name(name), action=action, help=text + " (default)" * info.default
        )
    else:
        is_choice = typing.get_origin(info.annotation) is typing.Literal
        choices = f": {', '.join(typing.get_args(info.annotation))}" if is_choice else ""
        has_default = not info.is_required() and info.default not in (None, ())
        default = f" (default: {_shown(info.default)})" if has_default else ""
        section.add_argument(option_name(name), metavar="X", help=text + choices + default)


def _shown(value: Any) -> str:
    return ",".join(map(_shown, value)) if isinstance(value, tuple) else str(value)


def _configured(path: str | None, command: Command, commands: Sequence[Command]) -> dict[str, Any]:
    path = path or os.environ.get("GENRE_RAY_CONFIG")
    if not path and not Path(DEFAULT_CONFIG).is_file():
        return {}
    from genre_ray import storage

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
