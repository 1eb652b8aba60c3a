"""Settings that decide what a feature set holds."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from genre_ray.errors import GenreRayError
from genre_ray.features.extractor import EXTRACTORS, Extractor
from genre_ray.settings import Choice, option_name, shown


class Extraction(Choice[Extractor]):
    """Features"""

    registry: ClassVar = EXTRACTORS

    features: str = Field(default="scattering", description="what to compute")
    offset: float = Field(
        default=30.0,
        ge=0,
        description="start of the excerpt in seconds; earlier for a shorter track",
    )
    duration: float = Field(
        default=30.0, ge=0.1, le=21600, description="length of an excerpt in seconds"
    )
    excerpts: int = Field(
        default=1, ge=1, le=1000, description="excerpts a track; several are spread evenly over it"
    )
    whole: bool = Field(default=False, description="use whole tracks, not excerpts")

    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _spelt_one_way(cls, given: dict[str, Any]) -> dict[str, Any]:
        prefix, colon, argument = (name := str(given.get("features"))).partition(":")
        if not colon or _derived(kind := EXTRACTORS[name]) & given.keys():  # stored settings stand
            return given
        return given | {"features": f"{prefix}:{kind.canonical(argument)}"}

    def _made(self, kind: type[Extractor], given: dict[str, Any]) -> Extractor:
        return kind.named(self.features.partition(":")[2], **given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        if self.whole and changed & {"offset", "duration", "excerpts"}:
            raise ValueError("--whole cannot go with --offset, --duration or --excerpts")
        if {"offset", "excerpts"} <= changed:
            raise ValueError("--offset cannot go with --excerpts, which spreads them evenly")
        return self

    @classmethod
    def stored(cls, manifest: dict[str, Any]) -> Self:
        """Version 1 of each format lists scattering's settings whatever the features."""
        is_padded = manifest["features"] in ("spectrum", "mfcc")
        return cls(**manifest | dict.fromkeys(("q", "window", "log") if is_padded else ()))

    def shaping(self) -> dict[str, Any]:
        """The settings that decide what a column means, as opposed to which audio is used."""
        return {"features": self.features, **dict(self.chosen)}

    def require(self, wanted: dict[str, Any], holder: str) -> None:
        """Refuse, naming each difference, unless these settings have the `wanted` values."""
        differences = [
            f"{option_name(name)} {shown(getattr(self, name))}, not {shown(value)}"
            for name, value in wanted.items()
            if getattr(self, name, value) != value and name not in _derived(type(self.chosen))
        ]
        if differences:
            raise GenreRayError(f"{holder} was made with {'; '.join(differences)}")


def _derived(kind: type[Extractor]) -> set[str]:
    """The fields that follow from the others, and so are no options."""
    return {name for name, info in kind.model_fields.items() if not info.repr}
