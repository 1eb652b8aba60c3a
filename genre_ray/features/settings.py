"""Settings that decide what a feature set holds."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from genre_ray.errors import GenreRayError
from genre_ray.features.extractor import EXTRACTORS, Extractor
from genre_ray.settings import Choice, option_name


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
            f"{option_name(name)} {getattr(self, name)}, not {value}"
            for name, value in wanted.items()
            if getattr(self, name, value) != value
        ]
        if differences:
            raise GenreRayError(f"{holder} was made with {'; '.join(differences)}")
