"""Which classifier each method is. They are imported on demand, to keep `predict` quick."""

from importlib import import_module

from genre_ray.models.classifier import Classifier
from genre_ray.models.settings import MethodName

_CLASSIFIERS: dict[MethodName, tuple[str, str]] = {
    "texture-net": ("texture_net", "TextureNet"),
    "sae-dnn": ("network", "FrameNetwork"),
    "fft-dnn": ("network", "FrameNetwork"),
    "dnn-forest": ("forests", "NetworkForest"),
    "hmm-forest": ("forests", "HmmForest"),
    "scattering-svm": ("svm", "PooledSvm"),
    "mfcc-svm": ("svm", "PooledSvm"),
}


def classifier_of(method: MethodName) -> type[Classifier]:
    module, name = _CLASSIFIERS[method]
    return getattr(import_module(f"genre_ray.models.{module}"), name)
