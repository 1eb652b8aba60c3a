"""Settings that decide what is learned."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from genre_ray.features.settings import FeatureKind
from genre_ray.settings import CommaSeparated, Settings, option_name


def _odd(frames: int) -> int:
    if frames % 2 == 0:
        raise ValueError("use an odd number, so that one frame is in the middle")
    return frames


Units = Annotated[int, Field(ge=1, le=32768)]
Layers = Annotated[tuple[Units, ...], CommaSeparated, Field(min_length=1, max_length=16)]
Context = Annotated[int, Field(ge=1, le=31), AfterValidator(_odd)]
Precision = Literal["auto", "float32", "bfloat16"]
AutoencoderKind = Literal["sparse", "denoising", "rbm"]
MethodName = Literal[
    "texture-net", "sae-dnn", "fft-dnn", "dnn-forest", "hmm-forest", "scattering-svm", "mfcc-svm"
]

_PRECISION = "of matrix products; float32 is used where the hardware has no bfloat16"
_SEED = "seed of every random choice"


class Pretraining(Settings):
    """Pre-training"""

    layers: Layers = Field(default=(1000, 747), description="units in each hidden layer")
    autoencoder: AutoencoderKind = Field(default="sparse", description="what each layer is")
    beta: float = Field(default=3.0, ge=0, description="weight β of the sparsity penalty")
    rho: float = Field(default=0.1, gt=0, lt=1, description="target mean activation ρ")
    weight_decay: float = Field(
        default=3e-3, ge=0, description="weight decay λ of the autoencoders"
    )
    noise: float = Field(
        default=0.3, ge=0, lt=1, description="share of inputs that denoising blanks"
    )
    context: Context = Field(default=1, description="neighbouring frames seen at once")
    optimizer: Literal["auto", "lbfgs", "adam"] = Field(
        default="auto",
        description="auto is full-batch L-BFGS for sparse layers, else mini-batch Adam",
    )
    iterations: int = Field(default=300, ge=1, description="L-BFGS iterations a layer")
    passes: int = Field(default=20, ge=1, description="Adam's passes over the data a layer")
    pass_batch: int = Field(
        default=512, ge=2, description="frames in Adam's batch, over all workers"
    )
    precision: Precision = Field(default="auto", description=_PRECISION)
    seed: int = Field(default=0, ge=0, lt=2**31, description=_SEED)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.optimizer == "lbfgs" and self.autoencoder != "sparse":
            raise ValueError(f"a {self.autoencoder} layer draws new noise each step: use adam")
        return self

    @property
    def is_full_batch(self) -> bool:
        return self.autoencoder == "sparse" and self.optimizer != "adam"

    @property
    def steps(self) -> int:
        return self.iterations if self.is_full_batch else self.passes

    def with_(self, **changes: Any) -> "Pretraining":
        return Pretraining(**(self.given() | changes))


class Method(NamedTuple):
    features: tuple[FeatureKind, ...]  # the kinds that it takes; the first is its default
    takes_encoder: bool
    defaults: dict[str, Any]  # the options that apply to it
    quick_tracks: int = 0  # it learns from this many, summed over folds, while Ray would start

    @property
    def has_network(self) -> bool:
        return "epochs" in self.defaults


_SCATTERINGS: tuple[FeatureKind, ...] = ("scattering", "kymatio")
_KLEC = {
    "layers": (1000, 747), "context": 1, "epochs": 50, "patience": 5, "batch": 80,
    "rate": 0.03, "momentum": 0.5, "decay": 1e-4, "dropout": 0.0,
}  # fmt: skip
_KAR = {
    "layers": (50, 50), "context": 1, "epochs": 50, "patience": 0, "batch": 512,
    "rate": 0.1, "momentum": 0.9, "decay": 0.0, "dropout": 0.25,
}  # fmt: skip
_TEXTURE = {
    "layers": (512,), "context": 1, "epochs": 30, "patience": 4, "batch": 64,
    "rate": 2e-4, "decay": 0.05, "dropout": 0.5, "svm_share": 0.7, "balance": 0.5,
}  # fmt: skip
METHODS: dict[MethodName, Method] = {
    "texture-net": Method(_SCATTERINGS, True, _TEXTURE),
    "sae-dnn": Method(_SCATTERINGS, True, _KLEC),
    "fft-dnn": Method(("spectrum",), False, _KAR),
    "dnn-forest": Method(("spectrum",), False, _KAR),
    "hmm-forest": Method(("mfcc",), False, {}),
    "scattering-svm": Method(_SCATTERINGS, False, {}, quick_tracks=10_000),
    "mfcc-svm": Method(("mfcc",), False, {}, quick_tracks=10_000),
}


class Training(Settings):
    """Training (an option left out takes the method's own value; see docs/training.md)"""

    method: MethodName = Field(default="texture-net", description="the classifier")
    label: str = Field(default="genre", description="the catalogue column to predict")
    layers: Layers | None = Field(default=None, description="units in each hidden layer")
    context: Context | None = Field(default=None, description="neighbouring frames seen at once")
    epochs: int | None = Field(
        default=None, ge=1, description="the most passes over the training set"
    )
    patience: int | None = Field(
        default=None, ge=0, description="epochs without a gain before stopping; 0 never stops early"
    )
    batch: int | None = Field(default=None, ge=1, description="examples a step, over all workers")
    rate: float | None = Field(default=None, gt=0, description="learning rate")
    momentum: float | None = Field(default=None, ge=0, lt=1, description="momentum of SGD")
    decay: float | None = Field(default=None, ge=0, description="weight decay of the network")
    dropout: float | None = Field(default=None, ge=0, lt=1, description="share of units dropped")
    svm_share: float | None = Field(
        default=None, ge=0, le=1, description="texture-net: the SVM's say"
    )
    balance: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="texture-net: 0 favours common classes, 1 treats all alike",
    )
    precision: Precision = Field(default="auto", description=_PRECISION)
    seed: int = Field(default=0, ge=0, lt=2**31, description=_SEED)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        general = {"method", "label", "precision", "seed"}
        chosen = self.model_dump(exclude_none=True).keys()
        if unused := chosen - general - METHODS[self.method].defaults.keys():
            raise ValueError(f"{option_name(min(unused))} does not apply to {self.method}")
        return self

    def value(self, name: str) -> Any:
        """An option as given, or else the method's own."""
        given = getattr(self, name)
        return METHODS[self.method].defaults[name] if given is None else given

    def in_full(self) -> dict[str, Any]:
        return METHODS[self.method].defaults | self.model_dump(exclude_none=True)
