"""A method, labelled tracks and their folds: what evaluate, finetune, run and reproduce share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from genre_ray import progress, storage
from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.methods import NetworkMethod
from genre_ray.classifiers.task import HeldOut
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.errors import GenreRayError
from genre_ray.evaluation.groups import is_among
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import Fold, Labelled, labelled
from genre_ray.evaluation.summary import summary
from genre_ray.execution.settings import Resources
from genre_ray.execution.tasks import run_each
from genre_ray.execution.train import on_workers
from genre_ray.fingerprints import fingerprint
from genre_ray.inference.heard import Heard
from genre_ray.inference.model import Model
from genre_ray.inference.screening import own_sounds
from genre_ray.stages.fitting import Fit, Start, held_out_by
from genre_ray.stages.inputs import Inputs
from genre_ray.stages.pretrain import encoders_for
from genre_ray.stages.recordings import recordings_of
from genre_ray.training.checkpoints import Entry
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.wording import measured, some

_RECORDED_SCORES = (
    *("headline", "split_description", "tracks", "notes"),
    *("accuracy", "interval", "majority_accuracy", "balanced_accuracy"),
    *("roc_auc", "roc_auc_interval", "pr_auc", "pr_auc_interval", "chance_pr_auc", "f1"),
)


@dataclass(frozen=True)
class Experiment:
    inputs: Inputs
    data: Labelled
    folds: list[Fold]

    @classmethod
    def of(cls, inputs: Inputs, splitting: Splitting, rivals: Sequence[Inputs] = ()) -> Experiment:
        """A cross-validation, on the tracks whose features all `rivals` have too."""
        tracks = inputs.features.tracks
        is_kept = np.ones(len(tracks), bool)
        for rival in rivals:
            is_kept &= pc.is_in(tracks["id"], rival.features.tracks["id"]).to_numpy()
        label, choice = inputs.training.label, inputs.training.tag_choice
        copies = inputs.copies[is_kept]
        data = labelled(tracks.filter(is_kept), label, splitting, choice=choice, copies=copies)
        return cls(inputs, data, data.folds())

    @classmethod
    def for_model(cls, inputs: Inputs, splitting: Splitting, *, trial: bool) -> Experiment:
        """With every class, since none needs testing. A `trial` holds some tracks out."""
        tracks, training = inputs.features.tracks, inputs.training
        data = labelled(
            tracks,
            training.label,
            splitting,
            choice=training.tag_choice,
            copies=inputs.copies,
            testing=False,
        )
        inputs.space.check_replaces(training, data.task.classes)
        return cls(inputs, data, data.trial() if trial else [])

    @cached_property
    def training_set(self) -> TrainingSet:
        tracks = TrackFrames.of_set(self.inputs.features).take(self._rows)
        return TrainingSet(tracks, self.data.targets, np.zeros(len(tracks), bool), self.data.groups)

    def without_test_tracks(self) -> Experiment:
        """With every test recording, and its copies, taken out of the unlabelled set."""
        inputs = self.inputs
        if not (inputs.unlabelled and self.folds):
            return self
        tested = self._rows[np.concatenate([fold.test for fold in self.folds])]
        others = recordings_of(inputs.unlabelled, inputs.space)
        is_shared = is_among(others, inputs.recordings.take(tested))
        if is_shared.all():
            raise GenreRayError(
                "every unlabelled track is also a labelled one, so pre-training would hear the test"
                " tracks: give other music, or use `evaluate --pretrain-in-folds`"
            )
        if not is_shared.any():
            return self
        note = f"{is_shared.sum()} unlabelled tracks are also test tracks, and were left out."
        kept = replace(inputs.unlabelled, index=inputs.unlabelled.tracks.filter(~is_shared))
        data = replace(self.data, notes=[*self.data.notes, note])
        return replace(self, inputs=replace(inputs, unlabelled=kept), data=data)

    @cached_property
    def start(self) -> Start:
        """The given encoder, one that is trained now, or a recipe for pre-training in folds."""
        inputs, used = self.inputs, self.inputs.training.layers_of
        recipe = inputs.recipe and inputs.recipe.with_(layers=used(inputs.recipe))
        if inputs.unlabelled and recipe:
            return encoders_for(inputs.unlabelled, [recipe], inputs.space)[0]
        return inputs.encoder.lowest(used(inputs.encoder.settings)) if inputs.encoder else recipe

    def cross_validate(self, starts: Sequence[Start] = ()) -> HeldOut:
        """Each fold leaves its result in the cache, so a restart does only the rest."""
        fits = self._fits(self.folds, starts or [self.start] * len(self.folds))
        if pending := [fit for fit in fits if not storage.is_file(fit.result_uri)]:
            title = f"Cross-validating {self.inputs.training.method}"
            own_title = "Training" if len(pending) == 1 else ""  # with no others to count

            def work(fit: Fit, worker: Workers) -> None:
                fit.run(worker, own_title)

            seconds = sum(fit.seconds for fit in pending)
            run_each(
                work, pending, self._resources(), seconds=seconds, title=title, shared=self._shared
            )
        return held_out_by(fits)

    def train_model(self, start: Start) -> Model:
        """On all workers, which first do this experiment's folds. It has no score yet."""
        folds = [self.data.whole(), *self.folds]
        final, *trials = self._fits(folds, [start] * len(folds))
        trials = [fit for fit in trials if fit.key != final.key]

        def work(workers: Workers) -> tuple[Classifier, list[Entry]]:
            for trial in trials:
                if not workers.agree(storage.is_file(trial.result_uri)):
                    trial.run(workers, "Training a trial model")
            return final.run(workers, "Training the model", is_kept=True)

        seconds = sum(fit.seconds for fit in (final, *trials))
        load = final.training.chosen.workload(self.training_set.tracks)
        classifier, history = on_workers(
            work, self._resources(), load, seconds=seconds, shared=self._shared
        )
        features, task, settings = self.inputs.features, self.data.task, self._settings(start)
        counts = task.membership(self.data.targets[final.fold.rest]).sum(0).tolist()
        record = {
            "training": settings["training"],
            "pretraining": settings["pretraining"],
            "trained_on": {
                "features": features.uri,
                "fingerprint": features.fingerprint,
                "tracks": dict(zip(task.classes, counts, strict=True)),
                "pretraining_tracks": len(start.heard) if isinstance(start, SavedEncoder) else 0,
            },
            "own_sounds": self._own_sounds(final.fold.rest),
            "score": None,
            "history": history,
        }
        trained = self._rows[final.fold.rest]
        credits = features.tracks["artist"].take(trained).to_pylist()
        heard = Heard.of(self.inputs.recordings.take(trained), credits)
        return Model(classifier, features.settings, record, heard)

    def _own_sounds(self, trained: np.ndarray) -> dict[str, list[str]] | None:
        data, task = self.training_set.take(trained), self.data.task
        stored = self.inputs.features.tracks["sound_kinds"].take(self._rows[trained]).to_pylist()
        members = dict(zip(task.classes, task.membership(data.targets).T, strict=True))
        found = own_sounds(data.tracks, stored, members)
        if found is None:
            progress.say(
                "This model will label speech and noise too, since an earlier release stored its"
                " features. To prevent that, extract them into a new folder."
            )
        elif found:
            progress.say(f"These classes will also take sound that is not music: {some(found)}")
        return found

    def summarise(self, held_out: HeldOut, start: Start) -> dict[str, Any]:
        """The content of metrics.json."""
        data, training = self.data, self.inputs.training
        notes = []
        is_network = isinstance(training.chosen, NetworkMethod)
        if start is None and training.chosen.takes_encoder and is_network:
            notes.append("The network started at random: no encoder or unlabelled set was given.")
        heard = np.zeros(len(held_out.targets), bool)
        if isinstance(start, SavedEncoder):
            heard = is_among(self.inputs.recordings, start.heard)[self._rows[held_out.positions]]
        if heard.any():
            notes.append(
                f"The encoder was pre-trained on {heard.sum()} of the test recordings, without"
                " their labels. That can overstate accuracy."
            )
        if heard.any() and not heard.all():
            merit = data.task.merit(held_out.probabilities[~heard], held_out.targets[~heard])
            notes[-1] += f" The others score {measured(data.task.measure, merit)}."
        return summary(data, self.folds, held_out, training, notes) | {
            "heard_in_pretraining": int(heard.sum()),
            "failed": len(self.inputs.features.failures),
            "settings": self._settings(start),
        }

    @cached_property
    def _rows(self) -> np.ndarray:
        """Each labelled track's position in the feature set."""
        return pc.index_in(self.data.tracks["id"], self.inputs.features.tracks["id"]).to_numpy()

    def _settings(self, start: Start) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "features": self.inputs.features.settings,
            "training": self.inputs.training,
            "pretraining": start.settings if isinstance(start, SavedEncoder) else start,
            "splitting": self.data.splitting,
        }
        return {name: each and each.model_dump(mode="json") for name, each in settings.items()}

    def _fits(self, folds: Sequence[Fold], starts: Sequence[Start]) -> list[Fit]:
        inputs, data = self.inputs, self.data
        key = fingerprint(inputs.features.fingerprint, data.tracks["id"].to_pylist())
        return [
            Fit(inputs.training, data.task, self.training_set, key, fold, start, inputs.space)
            for fold, start in zip(folds, starts, strict=True)
        ]

    @property
    def _shared(self) -> list[str]:
        return self.inputs.space.shared(self.inputs.features.uri)

    def _resources(self) -> Resources:
        space = self.inputs.space
        is_network = isinstance(self.inputs.training.chosen, NetworkMethod)
        return space.resources if is_network else space.resources.with_(workers=None, device="cpu")


def with_score(model: Model, metrics: dict[str, Any]) -> Model:
    score = {name: metrics[name] for name in _RECORDED_SCORES if name in metrics}
    return replace(model, record=model.record | {"score": score})
