"""Settings that decide where work runs."""

from typing import Literal

from pydantic import Field

from genre_ray.settings import Settings


class Resources(Settings):
    """Resources"""

    device: Literal["auto", "cpu", "gpu"] = Field(
        default="auto", description="auto uses GPUs if any exist"
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="training workers (default: as many GPUs as pay, or one on CPUs)",
    )
    memory_gb: float | None = Field(
        default=None,
        gt=0,
        description="frames a worker keeps loaded (default: up to 4, or half a GPU)",
    )
    tasks_per_gpu: int = Field(
        default=4, ge=1, le=100, description="the most trials or folds that share a GPU"
    )
    wait_minutes: float | None = Field(
        default=None,
        ge=0,
        description="for nodes to start (default: 15 with an autoscaler, else 0.5)",
    )
    cache: str | None = Field(
        default=None, description="folder for features, layers and checkpoints (default: OUT/cache)"
    )
    checkpoint_seconds: float = Field(
        default=60, ge=0, description="time between training checkpoints"
    )
    trust_remote_code: bool = Field(
        default=False, description="run a pretrained model's own code, or read its pickled weights"
    )
