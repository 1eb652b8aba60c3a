"""Fitting one classifier on one fold: the unit of work of both finetune and evaluate."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genre_ray import storage
from genre_ray.evaluation.metrics import Outcome
from genre_ray.evaluation.splits import Fold, Labelled
from genre_ray.features.extractors import first_order_bands
from genre_ray.features.feature_set import FeatureSet
from genre_ray.models.classifier import Classifier, Lesson
from genre_ray.models.frames import TrackFrames
from genre_ray.models.journal import Journal
from genre_ray.models.methods import classifier_of
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.models.settings import Pretraining, Training
from genre_ray.models.stacking import Shelf, pretrain_stack
from genre_ray.models.team import Team
from genre_ray.settings import fingerprint
from genre_ray.stages.workspace import Workspace

Start = SavedEncoder | Pretraining | None
"""A network's first weights: an encoder, a recipe for pre-training in the fold, or random."""


@dataclass(frozen=True)
class Fit:
    lesson: Lesson
    test: TrackFrames
    recipe: Pretraining | None
    key: str  # names everything that the result depends on
    space: Workspace

    @property
    def result_uri(self) -> str:
        return storage.join(self.space.cache, "folds", f"{self.key}.json")

    @property
    def checkpoint_uri(self) -> str:
        return storage.join(self.space.cache, "checkpoints", f"{self.key}.safetensors")

    def train(self, team: Team, task: str = "") -> tuple[Classifier | None, Journal]:
        seconds = self.space.resources.checkpoint_seconds
        logs = storage.join(self.space.logs, f"{self.lesson.settings.method}-{self.key[:8]}")
        lesson = self.lesson
        if self.recipe:
            shelf = Shelf(self.space.cache, self.key, checkpoint_seconds=seconds)
            lesson = replace(
                lesson, encoder=pretrain_stack(lesson.tracks, self.recipe, team, shelf)
            )
        journal = Journal(
            task, team, checkpoint=self.checkpoint_uri, logs=logs if task else None, seconds=seconds
        )
        lesson = replace(lesson, team=team, journal=journal)
        return classifier_of(lesson.settings.method).fit(lesson), journal

    def train_and_test(self, team: Team, task: str = "") -> None:
        """Leave the test tracks' probabilities at `result_uri`, unless they are there."""
        if team.agree(storage.is_file(self.result_uri)):
            return
        started = time.process_time()
        classifier, journal = self.train(team, task)
        if classifier is None or not team.leads:
            return
        verdicts = self.test.mapped(classifier.classify)
        result = {
            "probabilities": [verdict.probabilities.tolist() for verdict in verdicts],
            "frame_votes": [v.frame_votes.tolist() for v in verdicts if v.frame_votes is not None],
            "history": journal.history,
            "seconds": time.process_time() - started,
        }
        storage.write(self.result_uri, json.dumps(result).encode())
        storage.delete(self.checkpoint_uri)


def fits_for(
    features: FeatureSet,
    data: Labelled,
    folds: Sequence[Fold],
    starts: Sequence[Start],
    training: Training,
    space: Workspace,
) -> list[Fit]:
    tracks = labelled_frames(features, data)
    bands = first_order_bands(features.settings)
    identity = fingerprint(features.fingerprint, data.tracks["id"].to_pylist(), training.in_full())
    fits = []
    for fold, start in zip(folds, starts, strict=True):
        stored = start if isinstance(start, SavedEncoder) else None
        lesson = Lesson(
            tracks.take(fold.rest),
            fold.is_validation,
            data.groups[fold.rest],
            len(data.classes),
            bands,
            training,
            stored.encoder if stored else None,
        )
        arrays = (*fold, data.labels, data.groups, tracks.block)
        digests = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
        key = fingerprint(identity, digests, stored.key if stored else start)
        recipe = start if isinstance(start, Pretraining) else None
        fits.append(Fit(lesson, tracks.take(fold.test), recipe, key, space))
    return fits


def settings_in_use(training: Training, recipe: Pretraining | None) -> dict[str, Any]:
    """Every training setting, with the shape that pre-training gave the network."""
    shape = recipe and {"layers": training.layers or recipe.layers, "context": recipe.context}
    return training.in_full() | (shape or {})


def labelled_frames(features: FeatureSet, data: Labelled) -> TrackFrames:
    position = {name: number for number, name in enumerate(features.tracks["id"].to_pylist())}
    chosen = np.array([position[name] for name in data.tracks["id"].to_pylist()])
    return TrackFrames.of_set(features).take(chosen).labelled(data.labels)


def outcome_of(fits: Sequence[Fit], data: Labelled, folds: Sequence[Fold]) -> Outcome:
    results: list[dict[str, Any]] = [json.loads(storage.read(fit.result_uri)) for fit in fits]
    positions = np.concatenate([fold.test for fold in folds])
    votes = [row for result in results for row in result["frame_votes"]]
    return Outcome(
        positions,
        np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds]),
        data.labels[positions],
        data.groups[positions],
        np.concatenate([result["probabilities"] for result in results]),
        np.array(votes) if votes else None,
        [result["history"] for result in results],
        sum(result["seconds"] for result in results),
    )
