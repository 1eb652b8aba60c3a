"""A timeline's steps, joined into segments."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from genre_ray.inference.predictions import Moment, Prediction

SHORTEST_SECONDS = 15  # half of the usual excerpt that judges a step; anything briefer is a waver


def segments_of(
    steps: Sequence[Moment], classes: list[str], judge: Callable[[np.ndarray], Prediction]
) -> list[Moment]:
    """Runs of one label, each as `judge` finds its mean probabilities.

    A brief run joins the neighbour whose probabilities are nearer, the briefest first. A run
    without a label, such as silence, stays as it is.
    """

    def joined(first: Moment, second: Moment) -> Moment:
        prediction = first.prediction
        if prediction.probabilities:
            weights = [_seconds(first), _seconds(second)]
            mean = judge(np.average([shares(first), shares(second)], 0, weights))
            is_labelled = prediction.outcome == "ok"
            prediction = (
                mean if is_labelled else prediction._replace(probabilities=mean.probabilities)
            )
            if None not in (both := [first.prediction.musicality, second.prediction.musicality]):
                musicality = np.average(np.array(both), 0, weights)
                prediction = prediction._replace(musicality=float(musicality))
        return Moment(first.start, second.end, prediction)

    def shares(moment: Moment) -> np.ndarray:
        return np.array([moment.prediction.probabilities[name] for name in classes])

    def distance(pair: tuple[Moment, Moment]) -> float:
        return float(np.abs(shares(pair[0]) - shares(pair[1])).sum())

    def runs(moments: Sequence[Moment]) -> list[Moment]:
        found: list[Moment] = []
        for moment in moments:
            is_same = found and _verdict(found[-1]) == _verdict(moment)
            found.append(joined(found.pop(), moment) if is_same else moment)
        return found

    segments = runs(steps)
    while wavers := [
        (min(map(_seconds, pair)), distance(pair), number)
        for number, pair in enumerate(pairwise(segments))
        if min(map(_seconds, pair)) < SHORTEST_SECONDS - 0.01
        and all(each.prediction.outcome == "ok" for each in pair)
    ]:
        number = min(wavers)[2]
        segments[number : number + 2] = [joined(*segments[number : number + 2])]
        segments = runs(segments)
    return segments


def _seconds(moment: Moment) -> float:
    return moment.end - moment.start


def _verdict(moment: Moment) -> tuple[str, object]:
    label = moment.prediction.label
    return moment.prediction.outcome, set(label) if isinstance(label, list) else label
