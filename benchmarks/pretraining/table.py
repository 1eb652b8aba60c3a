"""Rows of docs/results.md, from what `trials.scored` gave for each collection."""

import numpy as np

from genre_ray.classifiers.intervals import accuracy_interval, paired_difference
from genre_ray.classifiers.tag_metrics import Tagged, compare


def row(name, collections, found):
    cells = [name]
    for key, scores in found.items():
        own = collections[key]
        if own.task.is_exclusive:
            everything, few = _right(own, scores)
            low, high = accuracy_interval(everything, own.groups)
            cells += [f"{100 * everything.mean():.1f} ({100 * low:.0f}–{100 * high:.0f})"]
            cells += [f"{100 * few.mean():.1f}"]
        else:
            macro = _tagged(own, scores).macro()
            cells.append(f"{macro['roc_auc'].value:.3f} / {macro['pr_auc'].value:.3f}")
    return f"| {' | '.join(cells)} |"


def gains(name, collections, found, other):
    """The mean gain of the sets with one label, from all labels and few; then that in tags."""
    single, tags = [], []
    for key, own in ((key, collections[key]) for key in found if key in other):
        both = (found[key], other[key])
        if own.task.is_exclusive:
            pairs = zip(*(_right(own, scores) for scores in both), strict=True)
            single.append([_gain(paired_difference(*pair, own.groups)) for pair in pairs])
        else:
            tags.append(_gain(compare(*(_tagged(own, scores) for scores in both), own.groups)))
    differences, halves = 100 * np.moveaxis(single, -1, 0)
    means = zip(differences.mean(0), np.hypot.reduce(halves) / len(halves), strict=True)
    cells = [f"{gain:+.1f} ± {half:.1f}" for gain, half in means]
    return f"| {' | '.join([name, *cells, *(f'{g:+.3f} ± {h:.3f}' for g, h in tags)])} |"


def _right(collection, scores):
    is_right = scores.argmax(-1) == collection.targets
    return is_right[0], is_right[1:].mean(0)


def _tagged(collection, scores):
    return Tagged(scores[0], collection.targets, collection.targets)


def _gain(comparison):
    gain = comparison["difference"]
    return gain, comparison["difference_interval"][1] - gain
