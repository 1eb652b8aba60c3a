"""Dealing tracks into folds that are stratified by label and never part a group."""

import warnings

import numpy as np

_VALIDATION_PARTS = 9  # with ten folds, one fold's worth


def deal(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each track's fold. There must be at least as many groups as folds.

    `labels` are the numbers of classes, or (tracks, tags) that say which tags each track has.
    """
    _, first, group, sizes = np.unique(groups, True, True, True)
    if labels.ndim == 2:
        return _deal_tags(labels, group, folds, seed)[group]
    if np.bincount(labels[first]).max() < folds:  # too few to stratify
        order = np.lexsort((np.random.default_rng(seed).random(len(first)), labels[first]))
        return (np.argsort(order) % folds)[group]
    if sizes.mean() < 1.1 and sizes.max() <= max(2, len(labels) / folds / 50):
        return _deal_singly(labels[first], folds, seed)[group]  # nearly every track stands alone
    return _deal_groups(labels, group, folds, seed)[group]


def _deal_singly(labels: np.ndarray, folds: int, seed: int) -> np.ndarray:
    from sklearn.model_selection import StratifiedKFold

    fold = np.empty(len(labels), int)
    with warnings.catch_warnings(action="ignore"):  # about small classes, which the report names
        splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
        for number, (_, held) in enumerate(splitter.split(labels, labels)):
            fold[held] = number
    return fold


def _deal_groups(labels: np.ndarray, group: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each group's fold, as scikit-learn's StratifiedGroupKFold chooses it, ten times as fast.

    The most lopsided group goes first, to the fold that leaves the classes most evenly spread.
    """
    _, label, totals = np.unique(labels, return_inverse=True, return_counts=True)
    counts = np.zeros((group.max() + 1, len(totals)))
    np.add.at(counts, (group, label), 1)
    shuffled = np.random.RandomState(seed).permutation(len(counts))
    dealt = np.zeros((folds, len(totals)))
    is_offered = np.eye(folds)[:, :, None]
    fold = np.empty(len(counts), int)
    for number in shuffled[np.argsort(-counts[shuffled].std(1), kind="stable")]:
        unevenness = ((dealt + is_offered * counts[number]) / totals).std(1).mean(1)
        fold[number] = _evenest(unevenness.tolist(), dealt.sum(1).tolist())
        dealt[fold[number]] += counts[number]
    return fold


def _deal_tags(tags: np.ndarray, group: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each group's fold. The group with the largest part of any tag goes first.

    It goes where least of its tags are so far, which adds least to the χ² between folds and tags.
    Being a track at all counts as one more tag, so that the folds are of one size.
    """
    from scipy.sparse import csr_array

    track, tag = np.nonzero(np.c_[tags, np.ones(len(tags), bool)])
    counts = csr_array((np.ones(len(tag)), (group[track], tag)))
    bounds, parts = counts.indptr.tolist(), counts.data / np.bincount(tag)[counts.indices]
    pulls = counts.data * np.where(counts.indices == tags.shape[1], len(tag) / len(tags), 1)
    shuffled = np.random.default_rng(seed).permutation(len(bounds) - 1)
    urgency = np.maximum.reduceat(parts, bounds[:-1])[shuffled]
    dealt, fold = np.zeros((counts.shape[1], folds)), np.empty(len(shuffled), int)
    for turn, number in enumerate(shuffled[np.argsort(-urgency, kind="stable")].tolist()):
        own = slice(bounds[number], bounds[number + 1])
        has = counts.indices[own]
        fold[number] = chosen = turn if turn < folds else (pulls[own] @ dealt[has]).argmin()
        dealt[has, chosen] += parts[own]
    return folds - 1 - fold  # the first fold is the one held out, so it avoids the rarest tags


def _evenest(unevenness: list[float], sizes: list[float]) -> int:
    """A near tie goes to the smaller fold."""
    best = 0
    for number, value in enumerate(unevenness):
        excess = value - unevenness[best]
        if excess < 0 or (excess <= 1e-8 + 1e-5 * unevenness[best] and sizes[number] < sizes[best]):
            best = number
    return best


def held_out(labels: np.ndarray, groups: np.ndarray, *, seed: int) -> np.ndarray:
    """A mask of about a ninth of the tracks, for validation. No class loses all its tracks."""
    parts = min(_VALIDATION_PARTS, len(set(groups.tolist())))
    if parts < 2:
        return np.zeros(len(labels), bool)
    held = deal(labels, groups, parts, seed) == 0
    if labels.ndim == 2:
        needed = labels[:, ~labels[~held].any(0)].any(1)
    else:
        needed = ~np.isin(labels, labels[~held])
    return held & ~np.isin(groups, groups[needed])
