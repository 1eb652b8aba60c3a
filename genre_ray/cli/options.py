"""A command's options, derived from its stage's signature and the settings classes in it."""

import argparse
import difflib
import inspect
import typing
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import ValidationError, create_model
from pydantic.fields import FieldInfo

from genre_ray.errors import GenreRayError
from genre_ray.settings import Choice, Settings, option_name, shown

DEFAULT_CONFIG = "genre-ray.toml"


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    example: str
    stage: str | None  # "module:function" within genre_ray, imported when it is needed
    show: Callable[..., None]  # gets the terminal, the stage's result and the options that it names
    hidden: dict[str, Iterable[str]] = field(default_factory=dict)  # options, by stage parameter

    @cached_property
    def function(self) -> Callable[..., Any]:
        return resolve_name(f"genre_ray.{self.stage}") if self.stage else lambda: None

    @cached_property
    def groups(self) -> dict[str, type[Settings]]:
        """The stage's settings classes by parameter, after its described arguments under ""."""
        own: dict[str, Any] = {}
        groups = {}
        for function in (self.function, self.show):
            for name, parameter in inspect.signature(function).parameters.items():
                kind, default = parameter.annotation, parameter.default
                if typing.get_origin(kind) is Annotated:
                    own[name] = (kind, ... if default is parameter.empty else default)
                elif isinstance(default, Settings):
                    groups[name] = kind
        with warnings.catch_warnings(action="ignore"):  # `json` is also a method's name
            return {"": create_model("Arguments", __base__=Settings, **own)} | groups

    @property
    def positional(self) -> list[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    def fields(self, group: str) -> dict[str, dict[str, FieldInfo]]:
        """Each option, and how each registry entry that has it declares it, or "" the group."""
        kind = self.groups[group]
        fields = {name: {"": info} for name, info in kind.model_fields.items()}
        for entry in kind.registry.names() if issubclass(kind, Choice) else ():
            with suppress(ValueError):  # one that does not load says so when it is chosen
                for name, info in kind.registry[entry].model_fields.items():  # type: ignore[attr-defined]
                    if info.repr:  # the others follow from these
                        fields.setdefault(name, {})[entry] = info
        if group == "cataloguing" and self.name != "catalog":  # selecting and fetching are its own
            fields = {
                name: fields[name] for name in ("audio_root", "label_level", "genre_from_tags")
            }
        return {name: fields[name] for name in fields if name not in self.hidden.get(group, ())}

    def names(self) -> set[str]:
        return {name for group in self.groups for name in self.fields(group)}

    def settings(self, values: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments that the options' `values` make. One option may set several."""
        try:
            settings = {
                group: kind(**{name: values[name] for name in self.fields(group) if name in values})
                for group, kind in self.groups.items()
            }
        except ValidationError as error:
            raise GenreRayError(explain(error, self.positional)) from None
        return dict(settings.pop("")) | settings

    def carry_out(self, terminal: Any, settings: dict[str, Any]) -> None:
        def wanted_by(function: Callable[..., Any]) -> dict[str, Any]:
            return {
                k: v for k, v in settings.items() if k in inspect.signature(function).parameters
            }

        self.show(terminal, self.function(**wanted_by(self.function)), **wanted_by(self.show))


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
    for group, kind in command.groups.items():
        section = parser.add_argument_group(kind.__doc__ or "Arguments")
        for name, declared in command.fields(group).items():
            if name not in added:
                added.add(name)
                _add(section, name, declared, _help(kind, name, declared), command.positional)
    return parser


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


def _add(
    section: Any, name: str, declared: dict[str, FieldInfo], text: str, positional: list[str]
) -> None:
    if name in positional:
        count = "*" if name in ("sources", "queries", "others") else "?"
        section.add_argument(name, nargs=count, default=None, metavar=name.upper(), help=text)
    elif any(info.annotation is bool for info in declared.values()):
        section.add_argument(option_name(name), action=argparse.BooleanOptionalAction, help=text)
    else:
        section.add_argument(option_name(name), metavar="X", help=text)


def _help(kind: type[Settings], name: str, declared: dict[str, FieldInfo]) -> str:
    info = next(iter(declared.values()))
    choices = typing.get_args(info.annotation) * (
        typing.get_origin(info.annotation) is typing.Literal
    )
    entries = kind.registry.names() if issubclass(kind, Choice) else []
    if name == next(iter(kind.model_fields)):
        choices = choices or tuple(entries)
    defaults: dict[str, list[str]] = {}
    for entry, each in declared.items():
        if not each.is_required() and each.default not in (None, ()) and each.default is not False:
            defaults.setdefault(shown(each.default), []).append(entry)
    listed = "; ".join(
        value if users in ([""], entries) else f"{value} for {', '.join(users)}"
        for value, users in defaults.items()
    )
    text = (info.description or "") + f": {', '.join(choices)}" * bool(choices)
    return (text + f" (default: {listed})" * bool(listed)).replace("%", "%%")
