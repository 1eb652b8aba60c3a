"""`sae-dnn` and `fft-dnn`: one network, with the settings of either paper."""

from typing import Annotated, ClassVar

from pydantic import Field

from genre_ray.classifiers.classifier import Classifier
from genre_ray.classifiers.frame_network import FrameNetwork
from genre_ray.classifiers.methods import (
    BatchSize,
    Decay,
    DropoutShare,
    Epochs,
    NetworkMethod,
    Patience,
    Rate,
)
from genre_ray.classifiers.task import Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Layers
from genre_ray.features.layout import Layout

Momentum = Annotated[float, Field(ge=0, lt=1, description="momentum of SGD")]


class Dnn(NetworkMethod):
    epochs: Epochs = 50
    momentum: Momentum

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        return FrameNetwork(task, layout, self, encoder)


class SaeDnn(Dnn):
    """Kleć and Koržinek's."""

    takes_encoder: ClassVar = True

    layers: Layers = (1000, 747)
    patience: Patience = 5
    batch: BatchSize = 80
    rate: Rate = 0.03
    momentum: Momentum = 0.5
    decay: Decay = 1e-4
    dropout: DropoutShare = 0.0


class FftDnn(Dnn):
    """Kar and Ahuja's."""

    needs: ClassVar = "spectrum"
    default_features: ClassVar = "spectrum"
    cost: ClassVar = 5e-3

    layers: Layers = (50, 50)
    patience: Patience = 0
    batch: BatchSize = 512
    rate: Rate = 0.1
    momentum: Momentum = 0.9
    decay: Decay = 0.0
    dropout: DropoutShare = 0.25
