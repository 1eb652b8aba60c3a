"""Settings that decide which tracks are tested."""

from typing import Literal

from pydantic import Field

from genre_ray.settings import Seed, Settings

SplitName = Literal["auto", "random", "artist", "album", "holdout", "given"]


class Splitting(Settings):
    """Splits"""

    split: SplitName = Field(
        default="auto",
        description="auto follows the catalogue's own split, as given does, or else keeps an"
        " artist's tracks together; holdout is a random 90/10",
    )
    folds: int = Field(
        default=10, ge=2, le=100, description="number of folds; fewer for a tiny set"
    )
    seed: Seed = 0
