"""Kar and Ahuja's random forests: on a network's first layer, and on features from HMMs."""

import logging
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from genre_ray.models.classifier import Lesson, Verdict, majority, mean_and_deviation
from genre_ray.models.journal import Tensors, prefixed, under
from genre_ray.models.network import FrameNetwork

_TREES = 200
_WINDOW_FRAMES = 215  # 5 s of spectra

_STATES = 6
_HMM_COLUMNS = 40  # MFCCs and their first differences
_HMM_STRIDE = 2  # neighbouring MFCC frames overlap by three quarters
_HMM_FRAMES_PER_CLASS = 20_000
_HMM_PARTS = ("startprob_", "transmat_", "means_", "_covars_")


class NetworkForest:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self._network = FrameNetwork(under("network.", tensors))

    @classmethod
    def fit(cls, lesson: Lesson) -> Self | None:
        tensors = prefixed("network.", FrameNetwork.fit(lesson).tensors)
        if not lesson.team.leads:
            return None
        return cls(tensors | fit_forest(lesson.tracks.mapped(cls(tensors)._windows), lesson))

    def classify(self, frames: np.ndarray) -> Verdict:
        votes = majority(forest_probabilities(self.tensors, self._windows(frames)))
        return Verdict(votes.probabilities)

    def embed(self, frames: np.ndarray) -> np.ndarray:
        return self._windows(frames).mean(0)

    def _windows(self, frames: np.ndarray) -> np.ndarray:
        """Mean and deviation of the activations over 5 s windows that overlap by half."""
        codes = self._network.first_layer(frames)
        starts = range(0, max(1, len(codes) - _WINDOW_FRAMES + 1), _WINDOW_FRAMES // 2)
        return np.stack([mean_and_deviation(codes[s : s + _WINDOW_FRAMES]) for s in starts])


class HmmForest:
    """One HMM a class. A track is its likelihood, state occupancy and switching rate in each."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        tracks, seed = lesson.tracks, lesson.settings.seed
        counts = np.bincount(tracks.labels)
        sequences: dict[int, list[np.ndarray]] = {}
        for position, frames in tracks.each():
            label = tracks.labels[position]
            # An equal piece from the middle of every track, however many the class has.
            piece, whole = max(50, _HMM_FRAMES_PER_CLASS // counts[label]), _observations(frames)
            if len(sequences.setdefault(label, [])) * piece < _HMM_FRAMES_PER_CLASS:
                sequences[label].append(whole[max(0, (len(whole) - piece) // 2) :][:piece].copy())
        models = [_fit_hmm(sequences[label], seed) for label in sorted(sequences)]
        tensors = {
            f"hmm.{part.strip('_')}": torch.from_numpy(np.stack([getattr(m, part) for m in models]))
            for part in _HMM_PARTS
        }
        describe = cls(tensors).embed
        return cls(tensors | fit_forest(tracks.mapped(lambda f: describe(f)[None]), lesson))

    def classify(self, frames: np.ndarray) -> Verdict:
        return Verdict(forest_probabilities(self.tensors, self.embed(frames)[None])[0])

    def embed(self, frames: np.ndarray) -> np.ndarray:
        observations = _observations(frames)
        likelihoods, habits = [], []
        for model in self._models:
            likelihood, states = model.decode(observations)
            likelihoods.append(likelihood / len(states))
            switches = np.count_nonzero(np.diff(states))
            habits.append(np.append(np.bincount(states, minlength=_STATES), switches) / len(states))
        level = np.mean(likelihoods)
        return np.concatenate([[level], likelihoods - level, *habits]).astype(np.float32)

    @cached_property
    def _models(self) -> list[Any]:
        from hmmlearn.hmm import GaussianHMM

        models = [GaussianHMM(_STATES) for _ in self.tensors["hmm.means"]]
        for number, model in enumerate(models):
            for part in _HMM_PARTS:
                setattr(model, part, self.tensors[f"hmm.{part.strip('_')}"][number].numpy())
        return models


def _observations(frames: np.ndarray) -> np.ndarray:
    return frames[::_HMM_STRIDE, :_HMM_COLUMNS].astype(np.float64)


def _fit_hmm(sequences: list[np.ndarray], seed: int) -> Any:
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns of each tiny dip in likelihood
    sequences = sequences * -(-_STATES // sum(map(len, sequences)))  # k-means needs a frame a state
    joined = np.concatenate(sequences)
    # The priors keep a state that is never visited from dividing by zero.
    model = GaussianHMM(
        _STATES,
        n_iter=10,
        random_state=seed,
        startprob_prior=1.1,
        transmat_prior=1.1,
        means_prior=joined.mean(0),
        means_weight=1e-3,
    )
    return model.fit(joined, [len(sequence) for sequence in sequences])


def fit_forest(rows_by_track: list[np.ndarray], lesson: Lesson) -> Tensors:
    """scikit-learn's forest as flat arrays. A leaf's children are the leaf itself."""
    from sklearn.ensemble import RandomForestClassifier

    labels = np.repeat(lesson.tracks.labels, [len(rows) for rows in rows_by_track])
    forest = RandomForestClassifier(
        _TREES,
        max_samples=min(len(labels), 20_000),  # bounds the model's size
        n_jobs=torch.get_num_threads(),
        random_state=lesson.settings.seed,
    ).fit(np.concatenate(rows_by_track), labels)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes
    children = np.concatenate([np.stack([t.children_left, t.children_right], 1) for t in trees])
    itself = np.arange(len(children))[:, None]
    shares = np.zeros((len(children), lesson.classes), np.float32)
    shares[:, forest.classes_] = np.concatenate([tree.value[:, 0] for tree in trees])
    arrays = {
        "roots": roots,
        "children": np.where(children < 0, itself, children + np.repeat(roots, sizes)[:, None]),
        "column": np.concatenate([tree.feature for tree in trees]).clip(min=0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "shares": shares,
    }
    return {f"forest.{name}": torch.from_numpy(array) for name, array in arrays.items()}


def forest_probabilities(tensors: Tensors, rows: np.ndarray) -> np.ndarray:
    forest = {name: tensor.numpy() for name, tensor in under("forest.", tensors).items()}
    nodes = np.tile(forest["roots"], (len(rows), 1))
    while True:
        goes_right = (
            np.take_along_axis(rows, forest["column"][nodes], 1) > forest["threshold"][nodes]
        )
        below = forest["children"][nodes, goes_right.astype(int)]
        if (below == nodes).all():
            return forest["shares"][nodes].mean(1)
        nodes = below
