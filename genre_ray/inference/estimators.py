"""The features and the classifiers as scikit-learn estimators. They need no Ray."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import soxr
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.methods import MAX_TAGS, Training, task_for
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.corpus.audio import load_audio
from genre_ray.corpus.tag_choice import TagChoice
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.errors import GenreRayError
from genre_ray.features.layout import Layout
from genre_ray.features.settings import Extraction
from genre_ray.features.texture import mean_and_deviation
from genre_ray.training.folds import held_out
from genre_ray.training.tracks import TrackFrames, as_excerpts


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """Paths, or waveforms at 22,050 Hz, to features.

    It gives one (frames, width) array a track, for `TrackClassifier`; or with `pooled` a matrix
    of means and deviations, for any other estimator. Paths are cut to the excerpt.
    """

    def __init__(
        self,
        features: str | Extraction = "scattering",
        *,
        pooled: bool = False,
        offset: float = 30,
        duration: float = 30,
    ) -> None:
        self.features, self.pooled, self.offset, self.duration = features, pooled, offset, duration

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Sequence[Any], y: Any = None) -> Self:
        return self

    def transform(self, X: Sequence[Any]) -> list[np.ndarray] | np.ndarray:
        given = self.features
        extractor = (Extraction(features=given) if isinstance(given, str) else given).chosen
        waveforms = (self._waveform(track, extractor.sample_rate) for track in X)
        frames = extractor.transform_each(waveforms, "cpu")
        return np.stack([mean_and_deviation(f) for f in frames]) if self.pooled else list(frames)

    def _waveform(self, track: Any, rate: int) -> np.ndarray:
        if isinstance(track, str | os.PathLike):
            return load_audio(track, offset=self.offset, duration=self.duration, sample_rate=rate)
        waveform = np.array(track)
        if waveform.ndim != 1 or waveform.dtype.kind != "f":
            raise GenreRayError(f"a waveform is 1-D floats, not {waveform.shape} {waveform.dtype}")
        waveform = waveform.astype(np.float32)
        return waveform if rate == SAMPLE_RATE else soxr.resample(waveform, SAMPLE_RATE, rate)


class TrackClassifier(ClassifierMixin, BaseEstimator):
    """Any method, on one (frames, width) array a track. `options` are fields of `Training`.

    `extraction` says how the frames were made, if not with the default `q` and `window`. A `y` of
    0s and 1s with a column a tag gives several labels a track; a row of 0s is unlabelled.
    """

    def __init__(
        self,
        method: str = "texture-net",
        *,
        encoder: str | None = None,
        options: dict[str, Any] | None = None,
        extraction: Extraction | None = None,
    ) -> None:
        self.method, self.encoder, self.options = method, encoder, options
        self.extraction = extraction

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Sequence[np.ndarray], y: Any, groups: Any = None) -> Self:
        check_consistent_length(X, y, groups)
        if np.ndim(X[0]) != 2:
            raise GenreRayError("each track must be a (frames, width) array: do not pool them")
        self.classes_, targets = _encoded(np.asarray(y.toarray() if issparse(y) else y))
        options = {"multi_label": targets.ndim == 2} | (self.options or {})
        training = Training(method=self.method, **options)
        if training.tag_choice != (TagChoice() if targets.ndim == 2 else None):
            raise GenreRayError("here the labels are `y` alone: give it a column for each tag")
        stored = SavedEncoder.load(self.encoder) if self.encoder else None
        if stored:
            training = training.on(stored.settings)
            stored = stored.lowest(training.layers_of(stored.settings))
        layout = _layout(
            np.shape(X[0])[1], stored.extraction if stored else self.extraction, training
        )
        task = task_for(training.tag_choice)(self.classes_.tolist())
        numbers = np.arange(len(X)) if groups is None else np.unique(groups, return_inverse=True)[1]
        known = np.flatnonzero(task.membership(targets).any(1))
        targets, numbers = targets[known], numbers[known]
        tracks = TrackFrames.of_arrays(X, layout).take(known)
        training = training.sized_for(tracks)
        is_validation = held_out(targets, numbers, seed=training.seed)
        self.classifier_ = training.build(task, layout, stored.encoder if stored else None)
        self.classifier_.fit(TrainingSet(tracks, targets, is_validation, numbers))
        return self

    def predict_proba(self, X: Sequence[np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        return np.stack([self.classifier_.scores(as_excerpts(x)).probabilities for x in X])

    def predict(self, X: Sequence[np.ndarray]) -> np.ndarray:
        probabilities = self.predict_proba(X)
        decided = self.classifier_.decide(probabilities)
        return self.classes_[decided] if decided.ndim == 1 else decided.astype(int)


def _encoded(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes and the targets."""
    if y.ndim == 1 or y.shape[1:] == (1,):
        return np.unique(y.ravel(), return_inverse=True)
    if y.ndim > 2 or not np.isin(y, (0, 1)).all() or not y.any():
        raise GenreRayError("y must be one label a track, or 0s and 1s with a column for each tag")
    if y.shape[1] > MAX_TAGS:
        raise GenreRayError(f"y has {y.shape[1]:,} tags, and {MAX_TAGS:,} is the most")
    return np.arange(y.shape[1]), y.astype(bool)


def _layout(width: int, extraction: Extraction | None, training: Training) -> Layout:
    usual = Extraction(features=training.chosen.default_features)
    if not training.chosen.reads_bands:
        return Layout(width, (extraction or usual).chosen.layout.frame_seconds)
    for settings in [extraction] if extraction else [usual, Extraction(features="kymatio")]:
        if settings.chosen.layout.width == width:
            return settings.chosen.layout
    raise GenreRayError(
        f"frames of {width} columns are not the scattering that was expected: give the settings"
        " that made them, as in TrackClassifier(extraction=Extraction(q=(12, 2)))"
    )
