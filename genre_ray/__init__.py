"""Scattering features and pre-trained networks for music classification, on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from genre_ray.classifiers.methods import Training as Training
    from genre_ray.corpus.audio import load_audio as load_audio
    from genre_ray.corpus.settings import Cataloguing as Cataloguing
    from genre_ray.corpus.sources import read_catalog as read_catalog
    from genre_ray.encoders.objectives import Pretraining as Pretraining
    from genre_ray.errors import GenreRayError as GenreRayError
    from genre_ray.evaluation.settings import Splitting as Splitting
    from genre_ray.execution.settings import Resources as Resources
    from genre_ray.features.extractor import Extractor as Extractor
    from genre_ray.features.feature_set import read_features as read_features
    from genre_ray.features.layout import Layout as Layout
    from genre_ray.features.scattering.transform import Scattering as Scattering
    from genre_ray.features.settings import Extraction as Extraction
    from genre_ray.inference.estimators import FeatureTransformer as FeatureTransformer
    from genre_ray.inference.estimators import TrackClassifier as TrackClassifier
    from genre_ray.inference.library import Library as Library
    from genre_ray.inference.model import load_model as load_model
    from genre_ray.inference.settings import Judging as Judging
    from genre_ray.stages.audit import audit as audit
    from genre_ray.stages.dataset import FeatureDataset as FeatureDataset
    from genre_ray.stages.embed import embed as embed
    from genre_ray.stages.evaluate import evaluate as evaluate
    from genre_ray.stages.extract import extract as extract
    from genre_ray.stages.finetune import finetune as finetune
    from genre_ray.stages.predict import predict as predict
    from genre_ray.stages.pretrain import pretrain as pretrain
    from genre_ray.stages.search import Search as Search
    from genre_ray.stages.similar import similar as similar
    from genre_ray.stages.sweep import sweep as sweep
    from genre_ray.workflows.run import run as run

# Imported on first use, so that `import genre_ray` costs nothing and needs no Ray.
_HOMES = {
    "Cataloguing": "corpus.settings",
    "Extraction": "features.settings",
    "Extractor": "features.extractor",
    "FeatureDataset": "stages.dataset",
    "FeatureTransformer": "inference.estimators",
    "GenreRayError": "errors",
    "Judging": "inference.settings",
    "Layout": "features.layout",
    "Library": "inference.library",
    "Pretraining": "encoders.objectives",
    "Resources": "execution.settings",
    "Scattering": "features.scattering.transform",
    "Search": "stages.search",
    "Splitting": "evaluation.settings",
    "TrackClassifier": "inference.estimators",
    "Training": "classifiers.methods",
    "audit": "stages.audit",
    "embed": "stages.embed",
    "evaluate": "stages.evaluate",
    "extract": "stages.extract",
    "finetune": "stages.finetune",
    "load_audio": "corpus.audio",
    "load_model": "inference.model",
    "predict": "stages.predict",
    "pretrain": "stages.pretrain",
    "read_catalog": "corpus.sources",
    "read_features": "features.feature_set",
    "run": "workflows.run",
    "similar": "stages.similar",
    "sweep": "stages.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'genre_ray' has no attribute {name!r}")
    return getattr(import_module(f"genre_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
