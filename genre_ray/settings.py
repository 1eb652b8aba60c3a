"""What all settings share: they are frozen, checked when made, and refuse unknown keys."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from genre_ray.registry import Registry


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_min_length=1, defer_build=True
    )

    revision: ClassVar[int] = 1
    """Of the code that these settings drive. Raise it when results or defaults change."""

    def given(self) -> dict[str, Any]:
        """The fields that were set, as opposed to left at their defaults."""
        return {name: getattr(self, name) for name in sorted(self.model_fields_set)}

    def with_(self, **changes: Any) -> Self:
        return type(self)(**(self.given() | changes))

    def identity(self) -> list[Any]:
        """What results are cached by. It omits defaults, so that a new setting changes no key."""
        changed = self.model_dump(mode="json", exclude_defaults=True)
        return [type(self).__name__, self.revision, changed]


class Choice[Chosen: Settings](Settings):
    """Its first field names an entry of a registry, whose own settings stand beside its fields."""

    model_config = ConfigDict(extra="allow")

    registry: ClassVar[Registry]

    @property
    def name(self) -> str:
        return getattr(self, next(iter(type(self).model_fields)))

    @property
    def chosen(self) -> Chosen:
        own = self.model_extra or {}
        return self.registry[self.name].model_construct(self.model_fields_set & own.keys(), **own)

    def identity(self) -> list[Any]:
        general = self.model_dump(exclude_defaults=True, include=set(type(self).model_fields))
        return [general, self.chosen.identity()]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        kind, own = self.registry[self.name], self.model_extra
        assert own is not None
        self.model_fields_set.difference_update(name for name in own if own[name] is None)
        given = {name: own[name] for name in self.model_fields_set & own.keys()}
        if unused := given.keys() - kind.model_fields.keys():
            raise ValueError(f"{option_name(min(unused))} does not apply to {self.name}")
        own.clear()
        own.update(self._made(kind, given))
        return self

    def _made(self, kind: type[Chosen], given: dict[str, Any]) -> Chosen:
        return kind(**given)


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


CommaSeparated = BeforeValidator(_as_list)
"""Lets a tuple field take "1000,747" or a single number."""

Seed = Annotated[int, Field(ge=0, lt=2**31, description="seed of every random choice")]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16"],
    Field(description="of matrix products; float32 is used where the hardware has no bfloat16"),
]


def option_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def shown(value: Any) -> str:
    """As it is typed."""
    return ",".join(map(shown, value)) if isinstance(value, tuple) else str(value)
