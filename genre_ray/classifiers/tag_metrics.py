"""The figures of metrics.json for several labels a track."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from genre_ray.classifiers.intervals import difference, share_interval
from genre_ray.classifiers.ranking import Estimate, Ranking, f1
from genre_ray.classifiers.task import HeldOut
from genre_ray.errors import GenreRayError
from genre_ray.wording import counted, decimal

_MEASURES = ("roc_auc", "pr_auc", "f1")
# The most independent trials that one positive is worth: at chance, ROC-AUC varies by 1 / (12 n).
_TRIALS_A_POSITIVE = np.array([3, 1, 2])
_CALIBRATION_EDGES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_CONFUSIONS = 25


class Tagged:
    """Predictions, as (tags, tracks). Only a tag that some tracks have and some lack is scored."""

    def __init__(self, probabilities: np.ndarray, decided: np.ndarray, targets: np.ndarray) -> None:
        self.scores, self.decided, self.truth = (
            np.ascontiguousarray(each.T) for each in (probabilities, decided, targets)
        )
        self.scored = np.flatnonzero(self.truth.any(1) & ~self.truth.all(1))

    def estimates(self, tags: slice) -> list[Estimate]:
        """Each of `_MEASURES`, with these tags pooled."""
        ranking = Ranking(self.scores[tags], self.truth[tags])
        return [ranking.roc_auc(), ranking.pr_auc(), f1(self.decided[tags], self.truth[tags])]

    def mean_average_precision(self) -> float:
        rankings = (Ranking(self.scores[None, n], self.truth[None, n]) for n in self.scored)
        return sum(each.average_precision for each in rankings) / max(1, len(self.scored))

    def each(self) -> Iterable[list[Estimate]]:
        return (self.estimates(slice(n, n + 1)) for n in self.scored)

    def macro(self, each: Iterable[list[Estimate]] | None = None) -> dict[str, Estimate]:
        values, influences = np.zeros(3), np.zeros((3, self.truth.shape[1]))
        for estimates in each or self.each():
            values += [estimate.value for estimate in estimates]
            influences += [estimate.influence for estimate in estimates]
        count = max(1, len(self.scored))
        means = map(Estimate, (values / count).tolist(), influences / count, strict=True)
        return dict(zip(_MEASURES, means, strict=True))


def metrics(names: list[str], held_out: HeldOut, decided: np.ndarray) -> dict[str, Any]:
    tagged, groups = Tagged(held_out.probabilities, decided, held_out.targets), held_out.groups
    truth, scored = tagged.truth, tagged.scored
    if not len(scored):
        raise GenreRayError(
            f"the {counted(len(groups), 'test track')} all have the same tags, so nothing can be"
            " scored: add tracks, or give `finetune --no-score`"
        )
    by_tag = _counts(tagged, held_out.thresholds)
    trials = np.outer(truth.sum(1), _TRIALS_A_POSITIVE)

    def recorded() -> Iterable[list[Estimate]]:  # the influences are too large to keep
        for number, estimates in zip(scored, tagged.each(), strict=True):
            by_tag[number] |= _with_intervals(estimates, groups, trials[number])
            yield estimates

    macro = _with_intervals(tagged.macro(recorded()).values(), groups, trials.sum(0))
    micro = _with_intervals(tagged.estimates(slice(None)), groups, trials.sum(0))
    figures = {
        **macro,
        **{f"micro_{name}": value for name, value in micro.items()},
        "chance_pr_auc": float(truth[scored].mean()),
        **_calibration(tagged),
        "tracks": len(groups),
        "scored_tags": len(scored),
        "tags_a_track": float(truth.sum() / len(groups)),
        "predicted_tags_a_track": float(decided.sum() / len(groups)),
        "classes": dict(zip(names, by_tag, strict=True)),
        "confusions": _confusions(names, tagged),
        "folds": [_fold(held_out, decided, number) for number in np.unique(held_out.fold)],
    }
    return figures | {"headline": _headline(figures)}


def compare(first: Tagged, second: Tagged, groups: np.ndarray) -> dict[str, Any]:
    ours, theirs = first.macro(), second.macro()
    gains = {name: difference(ours[name], theirs[name], groups) for name in _MEASURES}
    return gains["pr_auc"] | {"differences": gains}


def _with_intervals(
    estimates: Iterable[Estimate], groups: np.ndarray, trials: np.ndarray
) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name, estimate, most in zip(_MEASURES, estimates, trials.tolist(), strict=True):
        figures |= {
            name: estimate.value,
            f"{name}_interval": share_interval(estimate, groups, most),
        }
    return figures


def _counts(tagged: Tagged, thresholds: np.ndarray | None) -> list[dict[str, Any]]:
    unscored = {name + part: None for name in _MEASURES for part in ("", "_interval")}
    support, claimed = tagged.truth.sum(1), tagged.decided.sum(1)
    hits = (tagged.truth & tagged.decided).sum(1)
    return [
        {
            "tracks": int(support[n]),
            "chance": float(support[n] / tagged.truth.shape[1]),
            **unscored,
            "precision": float(hits[n] / claimed[n]) if claimed[n] else None,
            "recall": float(hits[n] / support[n]) if support[n] else None,
            "threshold": None if thresholds is None else float(np.median(thresholds[:, n])),
        }
        for n in range(len(support))
    ]


def _calibration(tagged: Tagged) -> dict[str, Any]:
    """Over every pair of a track and a tag."""
    sums, loss = np.zeros((3, len(_CALIBRATION_EDGES) + 1)), 0.0
    for scores, truth in zip(tagged.scores, tagged.truth, strict=True):
        bins = np.searchsorted(_CALIBRATION_EDGES, scores)
        sums += [np.bincount(bins, weights, sums.shape[1]) for weights in (None, scores, truth)]
        loss -= np.log(np.where(truth, scores, 1 - scores).clip(min=1e-12)).sum()
    return {
        "log_loss": float(loss / tagged.truth.size),
        "calibration_error": float(np.abs(sums[1] - sums[2]).sum() / tagged.truth.size),
        "calibration": [
            {"pairs": int(count), "predicted": predicted / count, "observed": observed / count}
            for count, predicted, observed in sums.T.tolist()
            if count
        ],
    }


def _confusions(names: list[str], tagged: Tagged) -> list[dict[str, Any]]:
    """The pairs in which one tag's tracks most exceed their share of another's false alarms."""
    from scipy.sparse import csr_array  # `predict` starts sooner without it

    truth, alarms = csr_array(tagged.truth, dtype=int), tagged.decided & ~tagged.truth
    given = (truth @ csr_array(alarms, dtype=int).T).toarray()
    support = tagged.truth.sum(1)
    lacking = support[:, None] - (truth @ truth.T).toarray()  # with the row's, not the column's
    others = (tagged.truth.shape[1] - support - lacking).clip(min=1)
    elsewhere = (alarms.sum(1) - given) / others
    excess = np.where(given > 1, given - lacking * elsewhere, 0)
    worst = np.argsort(-excess.ravel(), kind="stable")[:_CONFUSIONS]
    return [
        {
            "tag": names[has],
            "given": names[gets],
            "tracks": int(given[has, gets]),
            "share": float(given[has, gets] / lacking[has, gets]),
            "share_of_others": float(elsewhere[has, gets]),
        }
        for has, gets in zip(*np.unravel_index(worst, excess.shape), strict=True)
        if excess[has, gets] > 0
    ]


def _fold(held_out: HeldOut, decided: np.ndarray, number: int) -> dict[str, Any]:
    inside = held_out.fold == number
    tagged = Tagged(held_out.probabilities[inside], decided[inside], held_out.targets[inside])
    figures = {k: e.value if len(tagged.scored) else None for k, e in tagged.macro().items()}
    return {"tracks": int(inside.sum()), **figures}


def _headline(figures: dict[str, Any]) -> str:
    roc, pr = (
        f"{decimal(figures[name])} ({' to '.join(map(decimal, figures[f'{name}_interval']))})"
        for name in ("roc_auc", "pr_auc")
    )
    return (
        f"over {counted(figures['scored_tags'], 'tag')} and {figures['tracks']:,} tracks, macro"
        f" ROC-AUC {roc} and PR-AUC {pr}, with 95% intervals; chance is 0.500 and"
        f" {decimal(figures['chance_pr_auc'])}"
    )
