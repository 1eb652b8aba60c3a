"""`scattering-svm` and `mfcc-svm`, the baselines: an SVM on each column's mean and deviation."""

from typing import ClassVar

import numpy as np
import torch

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.methods import Method
from genre_ray.classifiers.svm import Svm
from genre_ray.classifiers.task import Scores, Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.errors import GenreRayError
from genre_ray.features.layout import Layout
from genre_ray.features.texture import mean_and_deviation

MAX_TRACKS = 25_000
"""The kernel matrix is square in the tracks: 7.5 GB at this size."""


class ScatteringSvm(Method):
    needs: ClassVar = "scattering"
    cost: ClassVar = 4e-5

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        return _PooledSvm(task, layout)


class MfccSvm(ScatteringSvm):
    needs: ClassVar = "mfcc"
    default_features: ClassVar = "mfcc"


class _PooledSvm(Classifier):
    def __init__(self, task: Task, layout: Layout) -> None:
        super().__init__(task)
        self.svm = Svm(2 * layout.width)

    def fit(self, data: TrainingSet) -> None:
        if len(data.tracks) > MAX_TRACKS:
            raise GenreRayError(
                f"an SVM takes up to {MAX_TRACKS:,} tracks, not {len(data.tracks):,}: use the"
                " default method"
            )
        vectors = torch.from_numpy(np.stack(data.tracks.mapped(mean_and_deviation)))
        self.svm.fit(vectors, data.targets, data.groups, self.task)

    def scores(self, track: np.ndarray) -> Scores:
        logits = self.svm(torch.from_numpy(mean_and_deviation(track))[None])
        return Scores(self.task.probabilities(logits)[0].numpy())

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self.svm.scaler(torch.from_numpy(mean_and_deviation(track))).numpy()
