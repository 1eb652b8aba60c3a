"""The features and the classifiers as scikit-learn estimators. They need no Ray."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from genre_ray.corpus.audio import load_audio
from genre_ray.errors import GenreRayError
from genre_ray.features.extractors import column_orders, extractor, first_order_bands
from genre_ray.features.settings import Extraction, FeatureKind
from genre_ray.models.classifier import Lesson, mean_and_deviation
from genre_ray.models.folds import held_out
from genre_ray.models.frames import TrackFrames
from genre_ray.models.methods import classifier_of
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.models.settings import MethodName, Training


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """Paths, or waveforms at 22,050 Hz, to features.

    It gives one (frames, width) array a track, for `TrackClassifier`; or with `pooled` a matrix
    of means and deviations, for any other estimator. Paths are cut to the excerpt.
    """

    def __init__(
        self,
        features: FeatureKind = "scattering",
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
        transform = extractor(Extraction(features=self.features)).transform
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
        method: MethodName = "texture-net",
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
        settings = Training(method=self.method, **(self.options or {}))
        self.classes_, labels = np.unique(y, return_inverse=True)
        numbers = np.arange(len(X)) if groups is None else np.unique(groups, return_inverse=True)[1]
        tracks = TrackFrames.of_arrays(X).labelled(labels)
        stored = SavedEncoder.load(self.encoder) if self.encoder else None
        if stored:
            stored.check_suits(settings)
        extraction = stored.extraction if stored else self.extraction
        lesson = Lesson(
            tracks,
            held_out(labels, numbers, seed=settings.seed),
            numbers,
            len(self.classes_),
            _bands(tracks.width, extraction) if self.method == "texture-net" else 0,
            settings,
            stored.encoder if stored else None,
        )
        classifier = classifier_of(self.method).fit(lesson)
        assert classifier is not None
        self.classifier_ = classifier
        return self

    def predict_proba(self, X: Sequence[np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        tracks = (np.asarray(frames, np.float32) for frames in X)
        return np.stack([self.classifier_.classify(frames).probabilities for frames in tracks])

    def predict(self, X: Sequence[np.ndarray]) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


def _bands(width: int, extraction: Extraction | None) -> int:
    for settings in [extraction] if extraction else [Extraction(), Extraction(features="kymatio")]:
        if len(column_orders(settings)) == width:
            return first_order_bands(settings)
    raise GenreRayError(
        f"frames of {width} columns are not the scattering that was expected: give the settings"
        " that made them, as in TrackClassifier(extraction=Extraction(q=(12, 2)))"
    )
