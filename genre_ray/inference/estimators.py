"""The features and the classifiers as scikit-learn estimators. They need no Ray."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.methods import Training
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.corpus.audio import load_audio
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
        features: str = "scattering",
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
        transform = Extraction(features=self.features).chosen.transform
        frames = (transform(self._waveform(track)) for track in X)
        return np.stack([mean_and_deviation(f) for f in frames]) if self.pooled else list(frames)

    def _waveform(self, track: Any) -> np.ndarray:
        if isinstance(track, str | os.PathLike):
            return load_audio(track, offset=self.offset, duration=self.duration)
        waveform = np.array(track)
        if waveform.ndim != 1 or waveform.dtype.kind != "f":
            raise GenreRayError(f"a waveform is 1-D floats, not {waveform.shape} {waveform.dtype}")
        return waveform.astype(np.float32)


class TrackClassifier(ClassifierMixin, BaseEstimator):
    """Any method, on one (frames, width) array a track. `options` are fields of `Training`.

    `extraction` says how the frames were made, if not with the default `q` and `window`.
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

    def fit(self, X: Sequence[np.ndarray], y: Any, groups: Any = None) -> Self:
        check_consistent_length(X, y, groups)
        if np.ndim(X[0]) != 2:
            raise GenreRayError("each track must be a (frames, width) array: do not pool them")
        training = Training(method=self.method, **(self.options or {}))
        stored = SavedEncoder.load(self.encoder) if self.encoder else None
        if stored:
            training = training.on(stored.settings)
            stored = stored.lowest(training.layers)
        layout = _layout(
            np.shape(X[0])[1], stored.extraction if stored else self.extraction, training
        )
        self.classes_, targets = np.unique(y, return_inverse=True)
        task = SingleLabel(self.classes_.tolist())
        numbers = np.arange(len(X)) if groups is None else np.unique(groups, return_inverse=True)[1]
        is_validation = held_out(task.strata(targets), numbers, seed=training.seed)
        self.classifier_ = training.chosen.build(task, layout, stored.encoder if stored else None)
        tracks = TrackFrames.of_arrays(X, layout)
        self.classifier_.fit(TrainingSet(tracks, targets, is_validation, numbers))
        return self

    def predict_proba(self, X: Sequence[np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        return np.stack([self.classifier_.scores(as_excerpts(x)).probabilities for x in X])

    def predict(self, X: Sequence[np.ndarray]) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[self.classifier_.task.decide(probabilities)]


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
