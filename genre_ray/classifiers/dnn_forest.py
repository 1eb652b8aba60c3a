"""`dnn-forest`: Kar and Ahuja's random forest on the first layer of their network."""

import numpy as np
import torch

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.dnn import FftDnn
from genre_ray.classifiers.forest import Forest
from genre_ray.classifiers.frame_network import FrameNetwork
from genre_ray.classifiers.task import Scores, Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.features.layout import Layout
from genre_ray.features.texture import mean_and_deviation

_WINDOW_SECONDS = 5


class DnnForest(FftDnn):
    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        return _DnnForest(FrameNetwork(task, layout, self))


class _DnnForest(Classifier):
    def __init__(self, network: FrameNetwork) -> None:
        super().__init__(network.task)
        self.network, self.forest = network, Forest()

    def fit(self, data: TrainingSet) -> None:
        self.network.fit(data)
        if data.workers.is_leader:
            windows = data.tracks.mapped(self._windows)
            self.forest.fit(windows, data.targets, self.task, self.network.settings.seed)

    def scores(self, track: np.ndarray) -> Scores:
        return Scores(self.task.vote(self.forest(self._windows(track))).probabilities)

    def embed(self, track: np.ndarray) -> np.ndarray:
        return self._windows(track).mean(0)

    def _windows(self, track: np.ndarray) -> np.ndarray:
        """(windows, 2 * units): the activations' mean and deviation. Windows overlap by half."""
        encoder = self.network.encoder
        size = round(_WINDOW_SECONDS / self.network.layout.frame_seconds)
        values = encoder.scaler(torch.tensor(self.network.view(track)))
        codes = encoder.get_submodule("layer0")(values).unflatten(0, track.shape[:2]).numpy()
        starts = range(0, max(1, track.shape[1] - size + 1), size // 2)
        return np.stack([mean_and_deviation(part[s : s + size]) for part in codes for s in starts])
