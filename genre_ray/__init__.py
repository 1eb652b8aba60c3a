"""Scattering features and pre-trained networks for music classification, on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from genre_ray.corpus.audio import load_audio as load_audio
    from genre_ray.corpus.settings import Cataloguing as Cataloguing
    from genre_ray.corpus.sources import read_catalog as read_catalog
    from genre_ray.errors import GenreRayError as GenreRayError
    from genre_ray.evaluation.settings import Splitting as Splitting
    from genre_ray.features.feature_set import read_features as read_features
    from genre_ray.features.scattering import Scattering as Scattering
    from genre_ray.features.settings import Extraction as Extraction
    from genre_ray.models.estimators import FeatureTransformer as FeatureTransformer
    from genre_ray.models.estimators import TrackClassifier as TrackClassifier
    from genre_ray.models.model import load_model as load_model
    from genre_ray.models.settings import Pretraining as Pretraining
    from genre_ray.models.settings import Training as Training
    from genre_ray.stages.cross_validation import evaluate as evaluate
    from genre_ray.stages.extraction import extract as extract
    from genre_ray.stages.finetuning import finetune as finetune
    from genre_ray.stages.prediction import embed as embed
    from genre_ray.stages.prediction import predict as predict
    from genre_ray.stages.pretraining import pretrain as pretrain
    from genre_ray.stages.settings import Resources as Resources
    from genre_ray.stages.settings import Search as Search
    from genre_ray.stages.sweeping import sweep as sweep
    from genre_ray.workflows.pipeline import run as run

# Imported on first use, so that `import genre_ray` costs nothing and needs no Ray.
_HOMES = {
    "Cataloguing": "corpus.settings",
    "Extraction": "features.settings",
    "FeatureTransformer": "models.estimators",
    "GenreRayError": "errors",
    "Pretraining": "models.settings",
    "Resources": "stages.settings",
    "Scattering": "features.scattering",
    "Search": "stages.settings",
    "Splitting": "evaluation.settings",
    "TrackClassifier": "models.estimators",
    "Training": "models.settings",
    "embed": "stages.prediction",
    "evaluate": "stages.cross_validation",
    "extract": "stages.extraction",
    "finetune": "stages.finetuning",
    "load_audio": "corpus.audio",
    "load_model": "models.model",
    "predict": "stages.prediction",
    "pretrain": "stages.pretraining",
    "read_catalog": "corpus.sources",
    "read_features": "features.feature_set",
    "run": "workflows.pipeline",
    "sweep": "stages.sweeping",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'genre_ray' has no attribute {name!r}")
    return getattr(import_module(f"genre_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
