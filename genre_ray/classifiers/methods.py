"""The contract of every method (docs/extending.md), and their registry."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from genre_ray.classifiers.classifier import Classifier
from genre_ray.classifiers.task import Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Context, Layers, Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.features.layout import Layout
from genre_ray.registry import Registry
from genre_ray.settings import Choice, Precision, Seed, Settings

METHODS = Registry(
    "genre_ray.methods",
    {
        "texture-net": "genre_ray.classifiers.texture_net:TextureNet",
        "sae-dnn": "genre_ray.classifiers.dnn:SaeDnn",
        "fft-dnn": "genre_ray.classifiers.dnn:FftDnn",
        "dnn-forest": "genre_ray.classifiers.dnn_forest:DnnForest",
        "hmm-forest": "genre_ray.classifiers.hmm_forest:HmmForest",
        "scattering-svm": "genre_ray.classifiers.pooled_svm:ScatteringSvm",
        "mfcc-svm": "genre_ray.classifiers.pooled_svm:MfccSvm",
    },
)

Epochs = Annotated[int, Field(ge=1, description="the most passes over the training set")]
Patience = Annotated[
    int, Field(ge=0, description="epochs without a gain before stopping; 0 never stops early")
]
BatchSize = Annotated[int, Field(ge=1, description="examples a step, over all workers")]
Rate = Annotated[float, Field(gt=0, description="learning rate")]
Decay = Annotated[float, Field(ge=0, description="weight decay of the network")]
DropoutShare = Annotated[float, Field(ge=0, lt=1, description="share of units dropped")]


class Method(Settings):
    """Its fields are its settings."""

    needs: ClassVar[str | None] = None  # what its features must provide; None takes any
    default_features: ClassVar[str] = "scattering"
    reads_bands: ClassVar[bool] = False  # whether it matters which columns are `Layout.bands`
    takes_encoder: ClassVar[bool] = False
    cost: ClassVar[float] = 1e-3  # core-seconds to learn from a second of audio

    precision: Precision = "auto"
    seed: Seed = 0

    @abstractmethod
    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        """The classifier, untrained. Fitting or loading fills it in."""


class NetworkMethod(Method):
    """One that trains by `networks.supervise`, and so on any workers. Each has its own defaults."""

    layers: Layers
    context: Context = 1
    epochs: Epochs
    patience: Patience
    batch: BatchSize
    rate: Rate
    schedule: Literal["constant", "cosine"] = Field(
        default="constant", description="how the learning rate falls over --epochs"
    )
    decay: Decay
    dropout: DropoutShare


class Training(Choice[Method]):
    """Training"""

    registry: ClassVar = METHODS

    method: str = Field(default="texture-net", description="the classifier")
    label: str = Field(default="genre", description="the catalogue column to predict")

    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

    def check_takes_encoder(self) -> None:
        if not self.chosen.takes_encoder:
            raise GenreRayError(
                f"{self.method} is not pre-trained: it takes no encoder or unlabelled set"
            )

    def on(self, encoder: Pretraining) -> "Training":
        """With the shape that an encoder gives the network, which may use only its lower layers."""
        self.check_takes_encoder()
        shape = {"layers": encoder.layers, "context": encoder.context}
        shaped = Training(**shape | self.given())
        if shaped.layers not in [stage.layers for stage in encoder.chosen.stages()]:
            raise GenreRayError(
                f"--layers is {self.layers}, but the encoder's are {encoder.layers}"
            )
        if shaped.context != encoder.context:
            raise GenreRayError(
                f"--context is {self.context}, but the encoder's is {encoder.context}"
            )
        return shaped
