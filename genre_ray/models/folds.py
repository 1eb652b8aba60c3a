"""Dealing tracks into folds that are stratified by label and never part a group."""

import warnings

import numpy as np

_VALIDATION_PARTS = 9  # with ten folds, one fold's worth


def deal(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each track's fold. There must be at least as many groups as folds."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    _, first, group, sizes = np.unique(groups, True, True, True)
    fold = np.empty(len(labels), int)
    with warnings.catch_warnings(action="ignore"):  # about small classes, which the report names
        if np.bincount(labels[first]).max() < folds:  # scikit-learn refuses this
            order = np.lexsort((np.random.default_rng(seed).random(len(first)), labels[first]))
            return (np.argsort(order) % folds)[group]
        if sizes.mean() < 1.1 and sizes.max() <= max(2, len(labels) / folds / 50):
            # Nearly every track stands alone, and this is far quicker.
            splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
            for number, (_, held) in enumerate(splitter.split(first, labels[first])):
                fold[np.isin(group, held)] = number
            return fold
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        for number, (_, held) in enumerate(splitter.split(labels, labels, group)):
            fold[held] = number
    return fold


def held_out(labels: np.ndarray, groups: np.ndarray, *, seed: int) -> np.ndarray:
    """A mask of about a ninth of the tracks, for validation. No class loses all its tracks."""
    parts = min(_VALIDATION_PARTS, len(set(groups.tolist())))
    if parts < 2:
        return np.zeros(len(labels), bool)
    held = deal(labels, groups, parts, seed) == 0
    needed = ~np.isin(labels, labels[~held])
    return held & ~np.isin(groups, groups[needed])
