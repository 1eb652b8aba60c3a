"""Settings that decide where work runs. None of them changes a result."""

from typing import Literal

from pydantic import Field

from genre_ray.settings import Settings


class Resources(Settings):
    """Resources"""

    device: Literal["auto", "cpu", "gpu"] = Field("auto", description="auto uses GPUs if any exist")
    workers: int | None = Field(
        None, ge=1, le=1024, description="training workers (default: one a GPU, or one on CPUs)"
    )
    memory_gb: float = Field(4, gt=0, description="frames a worker keeps loaded; the rest streams")
    cache: str | None = Field(
        None, description="folder for features, layers and checkpoints (default: OUT/cache)"
    )
    checkpoint_seconds: float = Field(60, ge=0, description="time between training checkpoints")
