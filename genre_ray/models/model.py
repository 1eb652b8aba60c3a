"""A trained model: its folder (docs/formats.md), and what it says of audio files."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.corpus.audio import load_audio
from genre_ray.corpus.decoder import idle_decoder
from genre_ray.corpus.sources import read_catalogs
from genre_ray.errors import GenreRayError
from genre_ray.features.extractors import extractor
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import (
    Track,
    TrackRecord,
    decoded,
    is_silent,
    requests_for,
    transformed,
)
from genre_ray.models import saved
from genre_ray.models.classifier import Classifier
from genre_ray.models.methods import classifier_of
from genre_ray.storage.manifests import Format
from genre_ray.threads import compute_threads

FORMAT = Format("model", 1)


class Prediction(NamedTuple):
    id: str
    label: str | None  # None if the track could not be used
    probabilities: dict[str, float]  # from the likeliest class down
    outcome: str = "ok"
    detail: str | None = None

    @classmethod
    def of(
        cls, receipt: TrackRecord, classes: list[str], shares: np.ndarray | None
    ) -> "Prediction":
        ranked = (
            {}
            if shares is None
            else {classes[n]: float(shares[n]) for n in np.argsort(-shares, kind="stable")}
        )
        return cls(receipt.id, next(iter(ranked), None), ranked, receipt.outcome, receipt.detail)


class Moment(NamedTuple):
    start: float  # in seconds
    end: float
    prediction: Prediction


@dataclass(frozen=True)
class Model:
    classifier: Classifier
    classes: list[str]
    extraction: Extraction
    record: dict[str, Any]  # its settings, what it was trained on, and how well it scored

    def predict(self, sources: Sequence[storage.Uri] | storage.Uri) -> list[Prediction]:
        """Label files, folders or tables in this process. A bad file gets a cause, not a label."""
        rows = read_catalogs([sources] if isinstance(sources, str | os.PathLike) else sources)
        return [
            Prediction.of(
                receipt,
                self.classes,
                self.probabilities(np.concatenate(excerpts)) if excerpts else None,
            )
            for receipt, excerpts in tracks_of(rows, self.extraction)
        ]

    def probabilities(self, frames: np.ndarray) -> np.ndarray:
        return self.classifier.classify(frames).probabilities

    def timeline(self, uri: storage.Uri, *, step_seconds: float = 5) -> list[Moment]:
        """A whole song's label over time: one row a step, judged on an excerpt centred on it."""

        waveform = load_audio(uri)
        transform, hop = extractor(self.extraction)
        frames = transform(waveform)
        if not np.isfinite(frames).all():
            raise GenreRayError(f"{uri} has NaN or infinite samples")
        seconds = len(waveform) / SAMPLE_RATE
        span = math.ceil(self.extraction.duration * SAMPLE_RATE / hop)
        rows = []
        for start in np.arange(0, seconds, step_seconds).tolist():
            end = min(start + step_seconds, seconds)
            first = round((start + end) / 2 * SAMPLE_RATE / hop - span / 2)
            excerpt = frames[max(0, min(first, len(frames) - span)) :][:span]
            heard = waveform[int(start * SAMPLE_RATE) : math.ceil(end * SAMPLE_RATE)]
            scores = None if is_silent(heard) else self.probabilities(excerpt)
            found = Prediction.of(
                TrackRecord("", os.fspath(uri), "silent" if scores is None else "ok"),
                self.classes,
                scores,
            )
            rows.append(Moment(start, end, found))
        return rows

    def save(self, folder: str) -> None:
        description = {
            "classes": self.classes,
            "extraction": self.extraction.model_dump(mode="json"),
        }
        saved.save(FORMAT, folder, description | self.record, self.classifier.tensors)


def model_folder(uri: storage.Uri) -> str:
    """The folder itself, or the model inside it if it is the output of `run`."""
    folder = storage.absolute(uri)
    storage.check_access(folder)
    inside = storage.join(folder, "model")
    return inside if not FORMAT.is_at(folder) and FORMAT.is_at(inside) else folder


def load_model(uri: storage.Uri) -> Model:
    """Open a model folder, local or in S3. Nothing in it is unpickled."""
    record, tensors = saved.load(FORMAT, model_folder(uri))
    classifier = classifier_of(record["training"]["method"])(tensors)
    return Model(classifier, record.pop("classes"), Extraction(**record.pop("extraction")), record)


def tracks_of(catalog: pa.Table, extraction: Extraction) -> Iterator[Track]:
    """Every row's frames, or its failure, computed in this process."""
    requests = requests_for(catalog)
    with idle_decoder() as decoder, compute_threads(spare=1):
        found = transformed(decoded([*requests.values()], extraction, decoder), extraction, "cpu")
        for name in catalog["id"].to_pylist():
            missing = Track(TrackRecord("", name, "missing", "no such file"), [])
            yield next(found) if name in requests else missing
