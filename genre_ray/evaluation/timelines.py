"""The picture of timelines: one panel a track."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from genre_ray.evaluation.plots import png
from genre_ray.inference.predictions import Prediction, Timeline

MOST_TRACKS = 20
_COLOURS = [f"C{number}" for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # all but grey
_GREY = "0.75"
_LETTERS_ACROSS = 100
_FEWEST_LANES, _MOST_LANES = 6, 20


def picture(timelines: Sequence[Timeline], classes: Sequence[str]) -> bytes:
    """Stacked probabilities under a band of the segments. The least likely classes share grey."""
    shares = [_shares(timeline, classes) for timeline in timelines]
    likeliest = np.argsort(-np.hstack(shares).sum(1), kind="stable")
    shown, others = sorted(likeliest[: len(_COLOURS)]), likeliest[len(_COLOURS) :]
    names = [classes[number] for number in shown] + ["others"] * bool(len(others))
    colours = [*_COLOURS[: len(shown)], _GREY]
    with rc_context({"text.parse_math": False}):  # a name with dollar signs is no formula
        figure = Figure(figsize=(9, 1 + 2.6 * len(timelines)), layout="constrained")
        panels = figure.subplots(len(timelines), squeeze=False)[:, 0]
        for axes, timeline, own in zip(panels, timelines, shares, strict=True):
            _panel(axes, timeline, np.vstack([own[shown], own[others].sum(0)]), colours)
        panels[-1].set_xlabel("seconds")
        keys = [Patch(color=colour) for colour in colours[: len(names)]]
        figure.legend(
            keys[::-1], [_cut(name, 30) for name in names[::-1]], loc="outside right upper"
        )
        return png(figure)


def tag_picture(timelines: Sequence[Timeline], tags: Sequence[str]) -> bytes:
    """One lane a tag, filled as high as its probability, and in colour where it is given."""
    lanes = [_lanes(timeline, tags) for timeline in timelines]
    heights = [0.8 + 0.3 * len(own) for own in lanes]
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(9, 0.3 + sum(heights)), layout="constrained")
        panels = figure.subplots(len(timelines), squeeze=False, height_ratios=heights)[:, 0]
        for axes, timeline, own in zip(panels, timelines, lanes, strict=True):
            _tag_panel(axes, timeline, own[::-1])
        panels[-1].set_xlabel("seconds. A full lane is certain, and blue is over the threshold")
        return png(figure)


def _lanes(timeline: Timeline, tags: Sequence[str]) -> list[str]:
    """The tags that any step is given, likeliest first; and others if those are few."""
    given = {tag for *_, found in timeline for tag in found.label or ()}
    totals = dict(zip(tags, _shares(timeline, tags).sum(1), strict=True))
    ordered = sorted(tags, key=lambda tag: (tag not in given, -totals[tag]))
    return ordered[: np.clip(len(given), _FEWEST_LANES, _MOST_LANES)]


def _tag_panel(axes: Axes, timeline: Timeline, tags: list[str]) -> None:
    edges = [timeline[0].start, *(step.end for step in timeline)]
    for lane, (tag, shares) in enumerate(zip(tags, _shares(timeline, tags), strict=True)):
        is_given = np.array([tag in (found.label or ()) for *_, found in timeline])
        for heights, colour in (
            (1 + 0 * shares, "0.95"),
            (shares, _GREY),
            (shares * is_given, "C0"),
        ):
            axes.stairs(lane + 0.9 * heights, edges, baseline=lane, fill=True, color=colour)
    for start, end, found in timeline.segments:
        if found.outcome != "ok":
            place = (start + end) / 2, len(tags) / 2
            axes.text(*place, _words(found), rotation=90, ha="center", va="center", size=9)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, len(tags)))
    axes.set_yticks(np.arange(len(tags)) + 0.45, [_cut(tag, 30) for tag in tags])
    axes.tick_params("y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title(_cut(timeline.overall.id, 70), loc="left", fontsize="medium")


def _shares(timeline: Timeline, classes: Sequence[str]) -> np.ndarray:
    """(classes, steps), and 0 where a step has no label."""
    steps = [found.probabilities if found.outcome == "ok" else {} for *_, found in timeline]
    return np.array([[step.get(name, 0) for step in steps] for name in classes])


def _panel(axes: Axes, timeline: Timeline, shares: np.ndarray, colours: list) -> None:
    edges = [timeline[0].start, *(step.end for step in timeline)]
    axes.stackplot(edges, np.hstack([shares, shares[:, -1:]]), step="post", colors=colours)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.12), ylabel="probability")
    axes.set_yticks(np.linspace(0, 1, 6))
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set_bounds(0, 1)
    title = f"{_cut(timeline.overall.id, 60)}: {_cut(_words(timeline.overall), 30)}"
    axes.set_title(title, loc="left", fontsize="medium")
    for start, end, found in timeline.segments:
        axes.fill_between([start, end], 1.02, 1.12, facecolor="0.92", edgecolor="white", lw=2)
        if len(_words(found)) <= _LETTERS_ACROSS * (end - start) / (edges[-1] - edges[0]):
            axes.text((start + end) / 2, 1.065, _words(found), ha="center", va="center", size=9)


def _words(found: Prediction) -> str:
    return str(found.label or found.outcome.replace("_", " "))


def _cut(text: str, letters: int) -> str:
    return text if len(text) <= letters else "…" + text[1 - letters :]
