"""What the HTTP interface asks of a replica."""

from typing import Literal, NamedTuple

from genre_ray.inference.settings import Judging


class Question(NamedTuple):
    kind: Literal["predict", "embed", "similar"]
    name: str
    top: int = 3
    threshold: float = 0
    judging: Judging = Judging()
    timeline: bool = False
