"""`hmm-forest`: Kar and Ahuja's random forest on what one HMM a class makes of a track."""

import logging
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.forest import Forest
from genre_ray.classifiers.methods import Method
from genre_ray.classifiers.task import Scores, Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.errors import GenreRayError
from genre_ray.features.layout import Layout
from genre_ray.training.layers import Arrays

_STATES = 6
_COLUMNS = 40  # MFCCs and their first differences
_STRIDE = 2  # neighbouring MFCC frames overlap by three quarters
_FRAMES_PER_CLASS = 20_000
_PARTS = ("startprob_", "transmat_", "means_", "_covars_")


class HmmForest(Method):
    needs: ClassVar = "mfcc"
    default_features: ClassVar = "mfcc"
    learns_tags: ClassVar = False  # each tag's HMM would have to decode every track

    def model_post_init(self, context: Any) -> None:
        if not find_spec("hmmlearn"):
            raise GenreRayError(
                "hmm-forest needs hmmlearn: `pip install hmmlearn`, which takes a C++ compiler"
            )

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        return _HmmForest(task, self.seed)


class _HmmForest(Classifier):
    def __init__(self, task: Task, seed: int) -> None:
        super().__init__(task)
        self.hmm, self.forest, self._seed = Arrays(), Forest(), seed

    def fit(self, data: TrainingSet) -> None:
        membership = self.task.membership(data.targets)
        # An equal piece from the middle of every excerpt, however many the class has.
        pieces = np.maximum(50, _FRAMES_PER_CLASS // (data.tracks.excerpts @ membership).clip(1))
        sequences: dict[int, list[np.ndarray]] = {}
        for position, track in data.tracks.each():
            for number in np.flatnonzero(membership[position]).tolist():
                own, piece = sequences.setdefault(number, []), pieces[number]
                for whole in _observations(track):
                    if len(own) * piece < _FRAMES_PER_CLASS:
                        own.append(whole[max(0, (len(whole) - piece) // 2) :][:piece].copy())
        models = [_fit_hmm(sequences[number], self._seed) for number in sorted(sequences)]
        self.hmm.keep(**{p.strip("_"): np.stack([getattr(m, p) for m in models]) for p in _PARTS})
        rows = data.tracks.mapped(lambda track: self.embed(track)[None])
        self.forest.fit(rows, data.targets, self.task, self._seed)

    def scores(self, track: np.ndarray) -> Scores:
        return Scores(self.forest(self.embed(track)[None])[0])

    def embed(self, track: np.ndarray) -> np.ndarray:
        """The log-likelihood a frame, state occupancy and switching rate in each HMM."""
        excerpts = _observations(track)
        joined, lengths = np.concatenate(excerpts), [excerpts.shape[1]] * len(excerpts)
        likelihoods, usage = [], []
        for model in self._models:
            likelihood, states = model.decode(joined, lengths)
            likelihoods.append(likelihood / len(states))
            switches = np.count_nonzero(np.diff(states.reshape(len(excerpts), -1)))
            usage.append(np.append(np.bincount(states, minlength=_STATES), switches) / len(states))
        level = np.mean(likelihoods)
        return np.concatenate([[level], likelihoods - level, *usage]).astype(np.float32)

    @cached_property
    def _models(self) -> list[Any]:
        from hmmlearn.hmm import GaussianHMM

        models = [GaussianHMM(_STATES) for _ in self.hmm["means"]]
        for number, model in enumerate(models):
            for part in _PARTS:
                setattr(model, part, self.hmm[part.strip("_")][number].numpy())
        return models


def _observations(track: np.ndarray) -> np.ndarray:
    return track[:, ::_STRIDE, :_COLUMNS].astype(np.float64)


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
