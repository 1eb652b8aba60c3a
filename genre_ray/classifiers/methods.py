"""The contract of every method (docs/extending.md), and their registry."""

from abc import abstractmethod
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from genre_ray.classifiers.calibrated import Calibrated
from genre_ray.classifiers.classifier import Classifier
from genre_ray.classifiers.multi_label import MultiLabel
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.classifiers.task import Task
from genre_ray.corpus.tag_choice import TagChoice
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Context, Layers, Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.features.layout import Layout
from genre_ray.registry import Registry
from genre_ray.settings import Choice, CommaSeparated, Precision, Seed, Settings, option_name
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workload import Phase, Workload, reading_seconds

METHODS = Registry(
    "genre_ray.methods",
    {
        "texture-net": "genre_ray.classifiers.texture_net:TextureNet",
        "kernel-ridge": "genre_ray.classifiers.pooled_ridge:PooledRidge",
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
Balance = Annotated[
    float, Field(ge=0, le=1, description="0 favours common classes, 1 treats all alike")
]
DropoutShare = Annotated[float, Field(ge=0, lt=1, description="share of units dropped")]

Label = Annotated[
    str, Field(description="the catalogue column to predict; tags are several a track")
]
IsMultiLabel = Annotated[bool, Field(description="the column holds several labels a track")]
TagFamily = Annotated[
    tuple[str, ...],
    CommaSeparated,
    Field(description="learn only these: genre, mood/theme, instrument…"),
]
TopTags = Annotated[int | None, Field(ge=2, description="learn only so many of the commonest tags")]
MinTagTracks = Annotated[int | None, Field(ge=1, description="learn only tags with so many tracks")]

MAX_TAGS = 2000
SHAPE = ("layers", "context")  # the settings that a network shares with its encoder

_TAG_CHOICE = ("tag_family", "top_tags", "min_tag_tracks")


class Method(Settings):
    """Its fields are its settings."""

    needs: ClassVar[str | None] = None  # what its features must provide; None takes any
    default_features: ClassVar[str] = "scattering"
    reads_bands: ClassVar[bool] = False  # whether it matters which columns are `Layout.bands`
    takes_encoder: ClassVar[bool] = False
    pools: ClassVar[bool] = False  # whether that encoder must give one code an excerpt
    preferred_objective: ClassVar[str] = "autoencoder"
    learns_tags: ClassVar[bool] = True
    cost: ClassVar[float] = 1e-3  # core-seconds to learn from a second of audio

    precision: Precision = "auto"
    seed: Seed = 0

    @abstractmethod
    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        """The classifier, untrained. Fitting or loading fills it in."""

    def sized_for(self, tracks: TrackFrames) -> dict[str, Any]:
        """The settings that suit so many tracks, unless others are given."""
        return {}

    def workload(self, tracks: TrackFrames) -> Workload:
        """What decides the number of GPUs. Unless it is known, one is used."""
        return Workload()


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

    def workload(self, tracks: TrackFrames) -> Workload:
        widths = [self.context * tracks.layout.width, *self.layers]
        weights = sum(inputs * units for inputs, units in pairwise(widths))
        shape = int(tracks.lengths.sum()), widths[0], self.likely_epochs, self.batch
        return Workload([Phase(*shape, weights, 6 * weights, reading_seconds(tracks))])

    @property
    def likely_epochs(self) -> int:
        return min(self.epochs, 3 * self.patience or self.epochs)


def task_for(choice: TagChoice | None) -> type[Task]:
    return MultiLabel if choice else SingleLabel


class Training(Choice[Method]):
    """Training"""

    registry: ClassVar = METHODS

    method: str = Field(default="texture-net", description="the classifier")
    label: Label = "genre"
    multi_label: IsMultiLabel = False
    tag_family: TagFamily = ()
    top_tags: TopTags = None
    min_tag_tracks: MinTagTracks = None

    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

    @property
    def tag_choice(self) -> TagChoice | None:
        """None for one label a track."""
        has_tags = self.multi_label or self.label.lower() == "tags"
        return TagChoice(self.tag_family, self.top_tags, self.min_tag_tracks) if has_tags else None

    def labelling(self) -> dict[str, Any]:
        """The given settings that say what is predicted, whatever the method."""
        names = ("label", "multi_label", *_TAG_CHOICE)
        return {name: value for name, value in self.given().items() if name in names}

    def build(self, task: Task, layout: Layout, encoder: Encoder | None = None) -> Classifier:
        """The method's classifier. For tags it is given a calibration if it has none."""
        classifier = self.chosen.build(task, layout, encoder)
        is_whole = task.is_exclusive or classifier.calibrations
        return classifier if is_whole else Calibrated(classifier, self.seed)

    @model_validator(mode="after")
    def _suits_the_labels(self) -> Self:
        if self.tag_choice and not self.chosen.learns_tags:
            raise ValueError(f"{self.method} cannot learn several labels a track: use another")
        for name in _TAG_CHOICE:
            if getattr(self, name) and not self.tag_choice:
                raise ValueError(f"{option_name(name)} needs --label tags or --multi-label")
        return self

    def preferring(self, method: str | None) -> Training:
        """With that method, unless one was named, or has a given setting that `method` lacks."""
        given = self.given()
        if not method or "method" in given:
            return self
        is_suited = given.keys() <= {*Training.model_fields, *METHODS[method].model_fields}
        return self.with_(method=method) if is_suited and given.get("landmarks") != 0 else self

    def sized_for(self, tracks: TrackFrames) -> Training:
        return Training(**self.chosen.sized_for(tracks) | self.given())

    def check_takes_encoder(self) -> None:
        if not self.chosen.takes_encoder:
            raise GenreRayError(
                f"{self.method} is not pre-trained: it takes no encoder or unlabelled set"
            )

    def layers_of(self, encoder: Pretraining) -> tuple[int, ...]:
        """Those of the encoder that the method uses."""
        return getattr(self, "layers", encoder.layers)

    def misfit(self, encoder: Pretraining) -> str | None:
        """Why the method, with its settings as they are, cannot start from such an encoder."""
        if self.chosen.pools != encoder.chosen.pools:
            return (
                f"{self.method} cannot use an encoder of --objective {encoder.objective}:"
                f" give --method {encoder.chosen.default_method or Training().method}"
            )
        if self.layers_of(encoder) not in [stage.layers for stage in encoder.chosen.stages()]:
            return f"--layers is {self.layers}, but the encoder's are {encoder.layers}"
        if getattr(self, "context", encoder.context) != encoder.context:
            return f"--context is {self.context}, but the encoder's is {encoder.context}"
        return None

    def on(self, encoder: Pretraining) -> Training:
        """With the shape that an encoder gives the network, which may use only its lower layers."""
        self.check_takes_encoder()
        shape = {name: getattr(encoder, name) for name in SHAPE if hasattr(self, name)}
        shaped = Training(**shape | self.given())
        if cause := shaped.misfit(encoder):
            raise GenreRayError(cause)
        return shaped
