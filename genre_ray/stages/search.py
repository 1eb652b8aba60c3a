"""Settings that decide what a sweep tries."""

import itertools
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat

from genre_ray.encoders.objectives import Context, Layers, Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.settings import CommaSeparated, Settings

_MAX_GRID = 10_000


def sets_of_layers(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("/", " ").replace(";", " ").replace(", ", ",").split()
    is_one = isinstance(value, int) or (value and all(isinstance(v, int) for v in value))
    return [value] if is_one else value


class Search(Settings):
    """Sweep (lists are comma-separated)"""

    beta: Annotated[tuple[NonNegativeFloat, ...], CommaSeparated] = Field(
        default=(0.3, 1.0, 3.0, 10.0), min_length=1, description="values of β"
    )
    layers: Annotated[tuple[Layers, ...], BeforeValidator(sets_of_layers)] = Field(
        default=((1000,),), min_length=1, description="topologies, such as 1000/1000,747"
    )
    rho: Annotated[tuple[float, ...], CommaSeparated] = Field(default=(), description="values of ρ")
    weight_decay: Annotated[tuple[float, ...], CommaSeparated] = Field(
        default=(), description="values of λ"
    )
    autoencoder: Annotated[tuple[str, ...], CommaSeparated] = Field(
        default=(), description="kinds of layer: sparse, denoising, rbm"
    )
    noise: Annotated[tuple[float, ...], CommaSeparated] = Field(
        default=(), description="denoising levels"
    )
    context: Annotated[tuple[Context, ...], CommaSeparated] = Field(
        default=(), description="numbers of frames seen at once"
    )
    temperature: Annotated[tuple[float, ...], CommaSeparated] = Field(
        default=(), description="temperatures of the contrastive loss"
    )
    transpose: Annotated[tuple[int, ...], CommaSeparated] = Field(
        default=(), description="the most bands by which examples are shifted"
    )
    search: Literal["grid", "optuna"] = Field(
        default="grid", description="optuna samples numbers between the ends of each list"
    )
    trials: int = Field(default=20, ge=1, le=10_000, description="how many trials optuna makes")
    early_stop: bool = Field(
        default=True, description="stop a third in if a trial is in the worse half"
    )
    trial_tracks: int = Field(
        default=2000, ge=10, description="the most tracks that a trial trains on"
    )

    def for_objective(self, base: Pretraining) -> Self:
        """With that objective's usual axes in place of the autoencoder's, unless some are given."""
        if hasattr(base, "beta"):
            return self
        given = self.given()
        usual = {} if given.keys() & self.axes().keys() else base.chosen.usual_axes
        return self.model_copy(update={"beta": (), "layers": (base.layers,)} | usual | given)

    def axes(self) -> dict[str, tuple[Any, ...]]:
        """The values to try for each setting of `Pretraining` that is swept."""
        return {name: v for name, v in self if isinstance(v, tuple) and v}

    def choices(self) -> dict[str, list[Any]]:
        """The axes, with each topology as text, which is how trials are listed."""
        axes = self.axes() | {"layers": [",".join(map(str, sizes)) for sizes in self.layers]}
        return {name: list(dict.fromkeys(values)) for name, values in axes.items()}

    def grid(self) -> list[dict[str, Any]]:
        choices = self.choices()
        combinations = list(itertools.islice(itertools.product(*choices.values()), _MAX_GRID + 1))
        if len(combinations) > _MAX_GRID and self.search == "grid":
            raise GenreRayError(f"the grid has over {_MAX_GRID:,} points: use --search optuna")
        return [dict(zip(choices, values, strict=True)) for values in combinations]
