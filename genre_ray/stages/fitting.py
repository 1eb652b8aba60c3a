"""Fitting one classifier on one fold: the unit of work of every experiment."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import safetensors.numpy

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
        return storage.join(self.space.cache, "folds", f"{self.key}.safetensors")

    @property
    def seconds(self) -> float:
        """A guess at one core's time."""
        audio = self.labelled.tracks.take(self.fold.rest).seconds
        return (
            math.inf if isinstance(self.start, Pretraining) else audio * self.training.chosen.cost
        )

    def run(
        self, workers: Workers, title: str = "", *, is_kept: bool = False
    ) -> tuple[Classifier, list[Entry]]:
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
            is_kept=is_kept,
        )
        if isinstance(self.start, Pretraining):
            encoders = EncoderCache(cache, self.key, checkpoint_seconds=seconds)
            encoder = encoders.trained(self.start.chosen, data.tracks, workers)
        else:
            encoder = self.start.encoder if self.start else None  # type: ignore[assignment]
        classifier = self.training.build(self.task, data.tracks.layout, encoder)
        classifier.fit(data)
        if workers.is_leader and len(self.fold.test):
            scores = self.labelled.tracks.take(self.fold.test).mapped(classifier.scores)
            notes = {"history": checkpointer.history, "seconds": time.process_time() - started}
            votes = [each.frame_votes for each in scores if each.frame_votes is not None]
            result = {
                "probabilities": np.stack([each.probabilities for each in scores]),
                "frame_votes": np.stack(votes) if votes else None,
                "thresholds": None if (own := classifier.thresholds) is None else own[None],
                "notes": np.frombuffer(json.dumps(notes).encode(), np.uint8),
            }
            arrays = {name: array for name, array in result.items() if array is not None}
            storage.write(self.result_uri, safetensors.numpy.save(arrays))
        checkpointer.discard()
        return classifier, checkpointer.history


def held_out_by(fits: Sequence[Fit]) -> HeldOut:
    results = [safetensors.numpy.load(storage.read(fit.result_uri)) for fit in fits]
    notes = [json.loads(result["notes"].tobytes()) for result in results]
    positions = np.concatenate([fit.fold.test for fit in fits])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([result[name] for result in results], dtype=float)

    return HeldOut(
        positions,
        np.repeat(np.arange(len(fits)), [len(fit.fold.test) for fit in fits]),
        fits[0].labelled.targets[positions],
        fits[0].labelled.groups[positions],
        joined("probabilities"),
        joined("frame_votes") if "frame_votes" in results[0] else None,
        [each["history"] for each in notes],
        sum(each["seconds"] for each in notes),
        joined("thresholds") if all("thresholds" in each for each in results) else None,
    )
