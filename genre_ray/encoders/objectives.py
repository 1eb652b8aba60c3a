"""The contract of every way to pre-train an encoder, and their registry."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from genre_ray.encoders.encoder import Encoder
from genre_ray.features.layout import Layout
from genre_ray.registry import Registry
from genre_ray.settings import Choice, CommaSeparated, Precision, Seed, Settings
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.training.workload import Workload

if TYPE_CHECKING:
    from genre_ray.encoders.cache import EncoderCache

OBJECTIVES = Registry(
    "genre_ray.objectives",
    {
        "autoencoder": "genre_ray.encoders.stacking:Autoencoders",
        "contrastive": "genre_ray.encoders.contrastive:Contrastive",
        "distil": "genre_ray.encoders.distil:Distil",
        "linear": "genre_ray.encoders.linear:Linear",
    },
)
_IMPLIED_BY = {"teacher": "distil", "temperature": "contrastive", "transpose": "contrastive"}

Watcher = Callable[[int, Encoder], None]
"""Sees the encoder after each of its objective's `steps`."""


def _odd(frames: int) -> int:
    if frames % 2 == 0:
        raise ValueError("use an odd number, so that one frame is in the middle")
    return frames


def _undotted(units: Any) -> Any:
    if isinstance(units, str) and "." in units:
        raise ValueError("write whole numbers without a dot, as in 1000,747")
    return units


Layers = Annotated[
    tuple[Annotated[int, Field(ge=1, le=32768), BeforeValidator(_undotted)], ...],
    CommaSeparated,
    Field(min_length=1, max_length=16, description="units in each hidden layer"),
]
Context = Annotated[
    int, Field(ge=1, le=31, description="neighbouring frames seen at once"), AfterValidator(_odd)
]
NoContext = Annotated[Literal[1], BeforeValidator(int)]


class Objective(Settings):
    """Its fields are its settings."""

    needs: ClassVar[str | None] = None  # what its features must provide; None takes any
    default_method: ClassVar[str | None] = None  # if the usual one cannot use its encoder
    pools: ClassVar[bool] = False  # whether its encoder gives one code an excerpt
    sizes_itself: ClassVar[bool] = False  # or else a method's layers are its default
    usual_axes: ClassVar[dict[str, tuple[Any, ...]]] = {}  # what a sweep tries unless it is told

    layers: Layers
    context: Context
    precision: Precision = "auto"
    seed: Seed = 0

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @abstractmethod
    def build(self, layout: Layout) -> Encoder:
        """The encoder, untrained. Loading fills this in."""

    @abstractmethod
    def train(
        self,
        tracks: TrackFrames,
        workers: Workers,
        cache: EncoderCache,
        watch: Watcher | None = None,
    ) -> Encoder:
        """Called on every worker, by `EncoderCache.trained`."""

    def sized_for(self, hours: float) -> dict[str, Any]:
        """The settings that suit so much audio, unless others are given."""
        return {}

    def workload(self, tracks: TrackFrames) -> Workload:
        """What decides the number of GPUs. Unless it is known, one is used."""
        return Workload()

    def stages(self) -> list[Objective]:
        """Those whose encoders this one is built on, from the bottom up, and then itself."""
        return [self]


class Pretraining(Choice[Objective]):
    """Pre-training"""

    registry: ClassVar = OBJECTIVES

    objective: str = Field(default="autoencoder", description="what the encoder learns from")

    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        implied = (name for setting, name in _IMPLIED_BY.items() if given.get(setting) is not None)
        return {"objective": name} | given if (name := next(implied, None)) else given

    def sized_for(self, tracks: TrackFrames) -> Self:
        return type(self)(**self.chosen.sized_for(tracks.seconds / 3600) | self.given())
