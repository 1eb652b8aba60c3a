"""Settings that decide how a model hears a track."""

from typing import Self

from pydantic import Field, model_validator

from genre_ray.settings import Settings


class Judging(Settings):
    """What is judged"""

    excerpts: int | None = Field(
        default=None, ge=1, le=1000, description="judge this many excerpts, spread over the track"
    )
    whole: bool = Field(default=False, description="judge the whole track")
    assume_music: bool = Field(default=False, description="label speech, noise and tones too")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.whole and self.excerpts:
            raise ValueError("--excerpts cannot go with --whole")
        return self

    def for_timeline(self) -> Self:
        return self.with_(whole=True, excerpts=None)
