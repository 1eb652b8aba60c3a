"""A trained model: its folder (docs/formats.md), and what it says of audio files."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from genre_ray import storage
from genre_ray.classifiers.classifier import Classifier
from genre_ray.classifiers.methods import Training
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.corpus.audio import load_audio
from genre_ray.corpus.decoder import idle_decoder
from genre_ray.corpus.sources import read_catalogs
from genre_ray.encoders import saved
from genre_ray.encoders.objectives import Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import (
    Track,
    TrackRecord,
    decoded,
    is_silent,
    requests_for,
    transformed,
)
from genre_ray.inference.migrations import from_version_1
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format
from genre_ray.threads import compute_threads
from genre_ray.training.tracks import as_excerpts

FORMAT = Format("model", 2)


class Prediction(NamedTuple):
    id: str
    label: str | None  # None if the track could not be used
    probabilities: dict[str, float]  # from the likeliest class down
    outcome: str = "ok"
    detail: str | None = None


class Moment(NamedTuple):
    start: float  # in seconds
    end: float
    prediction: Prediction


@dataclass(frozen=True)
class Model:
    classifier: Classifier
    extraction: Extraction
    record: dict[str, Any]  # its settings, what it was trained on, and how well it scored

    @property
    def classes(self) -> list[str]:
        return self.classifier.task.classes

    def predict(self, sources: Sequence[storage.Uri] | storage.Uri) -> list[Prediction]:
        """Label files, folders or tables in this process. A bad file gets a cause, not a label."""
        rows = read_catalogs([sources] if isinstance(sources, str | os.PathLike) else sources)
        return [
            self.prediction(
                record.id,
                self.probabilities(np.stack(excerpts)) if excerpts else None,
                record.outcome,
                record.detail,
            )
            for record, excerpts, _ in tracks_of(rows, self.extraction)
        ]

    def probabilities(self, frames: np.ndarray) -> np.ndarray:
        """(frames, width) or (excerpts, frames, width) -> (classes,)."""
        return self.classifier.scores(self._track(frames)).probabilities

    def embedding(self, frames: np.ndarray) -> np.ndarray:
        return self.classifier.embed(self._track(frames))

    def prediction(
        self, name: str, shares: np.ndarray | None, outcome: str, detail: str | None = None
    ) -> Prediction:
        if shares is None:
            return Prediction(name, None, {}, outcome, detail)
        task = self.classifier.task
        ranked = {self.classes[n]: float(shares[n]) for n in np.argsort(-shares, kind="stable")}
        return Prediction(name, task.names(task.decide(shares[None]))[0], ranked, outcome, detail)

    def timeline(self, uri: storage.Uri, *, step_seconds: float = 5) -> list[Moment]:
        """A whole song's label over time: one row a step, judged on an excerpt centred on it."""
        extractor = self.extraction.chosen
        rate, frame_seconds = extractor.sample_rate, extractor.layout.frame_seconds
        waveform = load_audio(uri, sample_rate=rate)
        frames = extractor.transform(waveform)
        if not np.isfinite(frames).all():
            raise GenreRayError(f"{uri} has NaN or infinite samples")
        seconds, span = len(waveform) / rate, math.ceil(self.extraction.duration / frame_seconds)
        rows = []
        for start in np.arange(0, seconds, step_seconds).tolist():
            end = min(start + step_seconds, seconds)
            first = round((start + end) / 2 / frame_seconds - span / 2)
            excerpt = frames[max(0, min(first, len(frames) - span)) :][:span]
            silent = is_silent(waveform[int(start * rate) : math.ceil(end * rate)])
            shares, outcome = (None, "silent") if silent else (self.probabilities(excerpt), "ok")
            rows.append(Moment(start, end, self.prediction(os.fspath(uri), shares, outcome)))
        return rows

    def save(self, folder: str) -> None:
        about = {"classes": self.classes, "extraction": self.extraction.model_dump(mode="json")}
        weights.save(FORMAT, folder, about | self.record, self.classifier.state_dict())

    def _track(self, frames: np.ndarray) -> np.ndarray:
        track = as_excerpts(frames)
        # A model of format version 1 learned from excerpts laid end to end.
        return np.concatenate(track)[None] if self.record.get("joins_excerpts") else track


def model_folder(uri: storage.Uri) -> str:
    """The folder itself, or the model inside it if it is the output of `run`."""
    folder = storage.absolute(uri)
    storage.check_access(folder)
    inside = storage.join(folder, "model")
    return inside if not FORMAT.is_at(folder) and FORMAT.is_at(inside) else folder


def load_model(uri: storage.Uri) -> Model:
    """Open a model folder, local or in S3. Nothing in it is unpickled."""
    if saved.FORMAT.is_at(folder := model_folder(uri)):
        raise GenreRayError(f"{folder} is an encoder, which knows no labels: finetune it first")
    record, tensors = weights.load(FORMAT, folder)
    extraction = Extraction.stored(record.pop("extraction"))
    layout = extraction.chosen.layout
    if record.pop("version") == 1:
        tensors = from_version_1(record, tensors, layout.width)
    encoder = record["pretraining"] and Pretraining(**record["pretraining"]).chosen.build(layout)
    task = SingleLabel(record.pop("classes"))
    classifier = Training(**record["training"]).chosen.build(task, layout, encoder)
    classifier.load_state_dict(tensors)
    return Model(classifier.eval().requires_grad_(False), extraction, record)


def tracks_of(catalog: pa.Table, extraction: Extraction) -> Iterator[Track]:
    """Every row's frames, or its failure, computed in this process."""
    requests = requests_for(catalog)
    with idle_decoder() as decoder, compute_threads(spare=1):
        found = transformed(decoded([*requests.values()], extraction, decoder), extraction, "cpu")
        for name in catalog["id"].to_pylist():
            missing = Track(TrackRecord("", name, "missing", "no such file"), [])
            yield next(found) if name in requests else missing
