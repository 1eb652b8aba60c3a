"""What a model says of a track, or of a part of one."""

from typing import NamedTuple

NOT_MUSIC = "not_music"
JUDGED = ("ok", NOT_MUSIC)  # the outcomes that come with probabilities


class Prediction(NamedTuple):
    id: str
    label: str | list[str] | None  # a class, or tags; None if the track could not be used
    probabilities: dict[str, float]  # from the likeliest class down
    outcome: str = "ok"
    detail: str | None = None
    musicality: float | None = None  # the probability that it is music, if that was asked


class Moment(NamedTuple):
    start: float  # in seconds
    end: float
    prediction: Prediction


class Timeline(list[Moment]):
    """One moment a step. A track that could not be used has none, and `overall` says why."""

    def __init__(self, steps: list[Moment], segments: list[Moment], overall: Prediction) -> None:
        super().__init__(steps)
        self.segments, self.overall = segments, overall
