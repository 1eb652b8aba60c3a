"""Settings of the stages themselves: where work runs, and what a sweep tries."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat

from genre_ray.models.settings import AutoencoderKind, Context, Layers, Pretraining
from genre_ray.settings import CommaSeparated, Settings


class Resources(Settings):
    """Resources"""

    device: Literal["auto", "cpu", "gpu"] = Field(
        default="auto", description="auto uses GPUs if any exist"
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="training workers (default: one a GPU, or one on CPUs)",
    )
    memory_gb: float | None = Field(
        default=None,
        gt=0,
        description="frames a worker keeps loaded (default: up to 4, or half a GPU)",
    )
    tasks_per_gpu: int = Field(
        default=4, ge=1, le=100, description="trials or folds that share a GPU"
    )
    cache: str | None = Field(
        default=None, description="folder for features, layers and checkpoints (default: OUT/cache)"
    )
    checkpoint_seconds: float = Field(
        default=60, ge=0, description="time between training checkpoints"
    )


def _topologies(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("/", " ").replace(";", " ").replace(", ", ",").split()
    return [value] if isinstance(value, int) or all(isinstance(v, int) for v in value) else value


class Search(Settings):
    """Sweep (lists are comma-separated)"""

    beta: Annotated[tuple[NonNegativeFloat, ...], CommaSeparated] = Field(
        default=(0.3, 1.0, 3.0, 10.0), min_length=1, description="values of β"
    )
    layers: Annotated[tuple[Layers, ...], BeforeValidator(_topologies)] = Field(
        default=((1000,),), min_length=1, description="topologies, such as 1000/1000,747"
    )
    rho: Annotated[tuple[float, ...], CommaSeparated] = Field(default=(), description="values of ρ")
    weight_decay: Annotated[tuple[float, ...], CommaSeparated] = Field(
        default=(), description="values of λ"
    )
    autoencoder: Annotated[tuple[AutoencoderKind, ...], CommaSeparated] = Field(
        default=(), description="kinds of layer: sparse, denoising, rbm"
    )
    noise: Annotated[tuple[float, ...], CommaSeparated] = Field(
        default=(), description="denoising levels"
    )
    context: Annotated[tuple[Context, ...], CommaSeparated] = Field(
        default=(), description="numbers of frames seen at once"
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

    def axes(self) -> dict[str, tuple[Any, ...]]:
        """The values to try for each setting of `Pretraining` that is swept."""
        return {name: v for name, v in self if name in Pretraining.model_fields and v}
