"""Settings that decide what a feature set holds."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.errors import GenreRayError
from genre_ray.features import check_shape
from genre_ray.settings import CommaSeparated, Settings, option_name

FeatureKind = Literal["scattering", "kymatio", "spectrum", "mfcc"]

_SHAPING = {
    "scattering": ("q", "window", "log"),
    "kymatio": ("q", "window", "log"),
    "spectrum": (),
    "mfcc": (),
}


class Extraction(Settings):
    """Features"""

    features: FeatureKind = Field(default="scattering", description="what to compute")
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
    q: Annotated[tuple[int, int], CommaSeparated] = Field(
        default=(8, 2), description="wavelets an octave in the two scattering banks"
    )
    window: int = Field(default=16384, description="scattering window in samples, a power of two")
    log: bool = Field(default=True, description="renormalise scattering and take logarithms")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_shape(self.q, self.window)
        changed = self.model_dump(exclude_defaults=True).keys()
        if unused := changed & {"q", "window", "log"} - set(_SHAPING[self.features]):
            raise ValueError(f"{option_name(min(unused))} does not apply to {self.features}")
        if self.whole and changed & {"offset", "duration", "excerpts"}:
            raise ValueError("--whole cannot go with --offset, --duration or --excerpts")
        if {"offset", "excerpts"} <= changed:
            raise ValueError("--offset cannot go with --excerpts, which spreads them evenly")
        return self

    @property
    def sample_rate(self) -> int:
        """Of the waveform that the extractor takes, in Hz."""
        return SAMPLE_RATE

    @property
    def width(self) -> int:
        """Columns a frame."""
        from genre_ray.features.extractors import column_orders

        return {"spectrum": 513, "mfcc": 60}.get(self.features) or len(column_orders(self))

    @property
    def frame_seconds(self) -> float:
        """The step from one frame to the next."""
        return (self.window // 2 if _SHAPING[self.features] else 512) / self.sample_rate

    def shaping(self) -> dict[str, Any]:
        """The settings that decide what a column means, as opposed to which audio is used."""
        return {name: getattr(self, name) for name in ("features", *_SHAPING[self.features])}

    def require(self, wanted: dict[str, Any], holder: str) -> None:
        """Refuse, naming each difference, unless these settings have the `wanted` values."""
        differences = [
            f"{option_name(name)} {getattr(self, name)}, not {value}"
            for name, value in wanted.items()
            if getattr(self, name) != value
        ]
        if differences:
            raise GenreRayError(f"{holder} was made with {'; '.join(differences)}")
