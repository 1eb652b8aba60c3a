"""Fitting one classifier on one fold: the unit of work of every experiment."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from genre_ray import storage
from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.methods import Training
from genre_ray.classifiers.task import HeldOut, Task
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.objectives import Pretraining
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.evaluation.splits import Fold
from genre_ray.fingerprints import fingerprint
from genre_ray.stages.workspace import Workspace
from genre_ray.training.checkpoints import Checkpointer, Entry
from genre_ray.training.workers import Workers

Start = SavedEncoder | Pretraining | None
"""A network's first weights: an encoder, a recipe for pre-training in the fold, or random."""


@dataclass(frozen=True)
class Fit:
    training: Training
    task: Task
    labelled: TrainingSet  # every labelled track; `fold` parts them
    data_key: str  # names their frames
    fold: Fold
    start: Start
    space: Workspace

    @cached_property
    def key(self) -> str:
        """Names everything that the result depends on."""
        data, start = self.labelled, self.start
        arrays = (*self.fold, data.targets, data.groups, data.tracks.block)
        digests = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
        first = start.key if isinstance(start, SavedEncoder) else start
        return fingerprint(self.data_key, self.training, digests, first)

    @property
    def result_uri(self) -> str:
        return storage.join(self.space.cache, "folds", f"{self.key}.json")

    @property
    def seconds(self) -> float:
        """A guess at one core's time."""
        tracks = self.labelled.tracks
        audio = tracks.lengths[self.fold.rest].sum() * tracks.layout.frame_seconds
        return (
            math.inf if isinstance(self.start, Pretraining) else audio * self.training.chosen.cost
        )

    def run(self, workers: Workers, title: str = "") -> tuple[Classifier, list[Entry]]:
        """Train, and leave the probabilities of the test tracks, if any, at `result_uri`."""
        started, cache = time.process_time(), self.space.cache
        seconds = self.space.resources.checkpoint_seconds
        logs = title and storage.join(self.space.logs, f"{self.training.method}-{self.key[:8]}")
        folder = storage.join(cache, "checkpoints", self.key)
        checkpointer = Checkpointer(workers, title, folder, logs, seconds)
        data = replace(
            self.labelled.take(self.fold.rest),
            is_validation=self.fold.is_validation,
            checkpointer=checkpointer,
        )
        if isinstance(self.start, Pretraining):
            encoders = EncoderCache(cache, self.key, checkpoint_seconds=seconds)
            encoder = encoders.trained(self.start.chosen, data.tracks, workers)
        else:
            encoder = self.start.encoder if self.start else None  # type: ignore[assignment]
        classifier = self.training.chosen.build(self.task, data.tracks.layout, encoder)
        classifier.fit(data)
        if workers.is_leader and len(self.fold.test):
            scores = self.labelled.tracks.take(self.fold.test).mapped(classifier.scores)
            result = {
                "probabilities": [each.probabilities.tolist() for each in scores],
                "frame_votes": [votes.tolist() for _, votes in scores if votes is not None],
                "history": checkpointer.history,
                "seconds": time.process_time() - started,
            }
            storage.write(self.result_uri, json.dumps(result).encode())
        checkpointer.discard()
        return classifier, checkpointer.history


def held_out_by(fits: Sequence[Fit]) -> HeldOut:
    results: list[dict[str, Any]] = [json.loads(storage.read(fit.result_uri)) for fit in fits]
    positions = np.concatenate([fit.fold.test for fit in fits])
    votes = [row for result in results for row in result["frame_votes"]]
    return HeldOut(
        positions,
        np.repeat(np.arange(len(fits)), [len(fit.fold.test) for fit in fits]),
        fits[0].labelled.targets[positions],
        fits[0].labelled.groups[positions],
        np.concatenate([result["probabilities"] for result in results]),
        np.array(votes) if votes else None,
        [result["history"] for result in results],
        sum(result["seconds"] for result in results),
    )
