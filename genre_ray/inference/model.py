"""A trained model: its folder (docs/formats.md), and what it says of audio files."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from genre_ray import storage
from genre_ray.classifiers.classifier import Classifier
from genre_ray.classifiers.methods import Training, task_for
from genre_ray.corpus.decoder import idle_decoder
from genre_ray.corpus.in_memory import Sound, catalogued
from genre_ray.encoders import saved
from genre_ray.encoders.objectives import Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import (
    Track,
    TrackRecord,
    decoded,
    requests_for,
    transformed,
)
from genre_ray.inference.heard import Heard
from genre_ray.inference.judging import Judge
from genre_ray.inference.migrations import from_version_1
from genre_ray.inference.predictions import Prediction, Timeline
from genre_ray.inference.settings import Judging
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format
from genre_ray.threads import compute_threads
from genre_ray.training.tracks import as_excerpts

FORMAT = Format("model", 2)


@dataclass(frozen=True)
class Model:
    classifier: Classifier
    extraction: Extraction
    record: dict[str, Any]  # its settings, what it was trained on, and how well it scored
    heard: Heard | None = None  # of one that was just trained; loading leaves it on disk

    @property
    def classes(self) -> list[str]:
        return self.classifier.task.classes

    @property
    def id(self) -> str:
        """New each time that a model is saved, and kept by copies of its folder."""
        return weights.short_name(self.record["weights"])

    def predict(
        self,
        sources: Sequence[Sound] | Sound,
        judging: Judging = Judging(),
        *,
        sample_rate: int | None = None,
    ) -> list[Prediction]:
        """Label audio in this process. A bad file gets a cause, not a label."""
        judge = Judge(self, judging)
        with catalogued(sources, sample_rate) as rows:
            return [
                judge.prediction(vars(t.record), judge.track_rows(t) if t.excerpts else None)
                for t in tracks_of(rows, judge.extraction)
            ]

    def embed(
        self, sources: Sequence[Sound] | Sound, *, sample_rate: int | None = None
    ) -> np.ndarray:
        """(tracks, units). A bad file is an error."""
        vectors = []
        with (
            catalogued(sources, sample_rate) as rows,
            closing(tracks_of(rows, self.extraction)) as tracks,
        ):
            for record, excerpts, _ in tracks:
                if not excerpts:
                    raise GenreRayError(f"track {record.id} is {record.outcome}: {record.detail}")
                vectors.append(self.embedding(np.stack(excerpts)))
        return np.stack(vectors)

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
        (label,) = self.classifier.task.names(self.classifier.decide(shares[None]))
        ranked = {self.classes[n]: float(shares[n]) for n in np.argsort(-shares, kind="stable")}
        if isinstance(label, list):
            label.sort(key=ranked.__getitem__, reverse=True)
        return Prediction(name, label, ranked, outcome, detail)

    def timeline(
        self,
        uri: Sound,
        judging: Judging = Judging(),
        *,
        step_seconds: float = 5,
        sample_rate: int | None = None,
    ) -> Timeline:
        """One song's label over time. Each step is judged on an excerpt centred on it."""
        if not 0.1 <= step_seconds < math.inf:
            raise GenreRayError(f"step_seconds is {step_seconds}: use 0.1 or more")
        judge = Judge(self, judging.for_timeline(), step_seconds)
        with catalogued([uri], sample_rate) as rows:
            if len(rows) != 1:
                raise GenreRayError(
                    f"{uri!s} has {len(rows):,} tracks: use predict(…, timeline=True)"
                )
            (track,) = tracks_of(rows, judge.extraction)
        found = judge.timeline_rows(track) if track.excerpts else None
        return judge.timeline(vars(track.record), found)

    def save(self, folder: str) -> None:
        about = {"classes": self.classes, "extraction": self.extraction.model_dump(mode="json")}
        tensors = self.classifier.state_dict()
        self.record["weights"] = weights.save(FORMAT, folder, about | self.record, tensors)
        if self.heard:
            self.heard.save(folder, self.id)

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
    training = Training(**record["training"])
    task = task_for(training.tag_choice)(record.pop("classes"))
    classifier = training.build(task, layout, encoder)
    classifier.load_state_dict(tensors)
    return Model(classifier.eval().requires_grad_(False), extraction, record)


def tracks_of(catalog: pa.Table, extraction: Extraction) -> Generator[Track]:
    """Every row's frames, or its failure, computed in this process."""
    requests = requests_for(catalog)
    with idle_decoder() as decoder, compute_threads(spare=1):
        found = transformed(decoded([*requests.values()], extraction, decoder), extraction, "cpu")
        for name in catalog["id"].to_pylist():
            missing = Track(TrackRecord("", name, "missing", "no such file"), [])
            yield next(found) if name in requests else missing
