"""A sweep's trials: pre-train an encoder, then probe its codes."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from genre_ray import progress, storage
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Objective, Pretraining
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.errors import GenreRayError
from genre_ray.evaluation.probing import ProbeScore, Probing
from genre_ray.evaluation.splits import Fold
from genre_ray.execution.tasks import run_each
from genre_ray.execution.tune import Point, Sampling, Scores, Trial, tune
from genre_ray.fingerprints import fingerprint
from genre_ray.stages.experiment import Experiment
from genre_ray.stages.pretrain import encoders_for, material_for
from genre_ray.stages.search import Search
from genre_ray.stages.workspace import Workspace
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers


@dataclass(frozen=True)
class Sweep:
    trials: list[Trial]
    baseline: float  # the score of a probe on the raw features
    untrained: float  # and on the best trial's encoder before its training
    encoder: SavedEncoder  # the best trial's
    measure: str  # the task's

    def best(self, fold: int = -1) -> Trial:
        return _best(self.trials, fold)

    @property
    def beats_controls(self) -> bool:
        return self.best().scores[-1][0] > max(self.baseline, self.untrained)

    def controls(self) -> dict[str, float]:
        return {"raw features": self.baseline, "untrained encoder": self.untrained}

    def rows(self) -> list[dict[str, Any]]:
        return [
            point
            | {"status": status, self.measure: scores[-1][0] if scores else None, "error": error}
            for point, status, scores, error in self.trials
        ]


@dataclass(frozen=True)
class _TrialFunction:
    tracks: TrackFrames
    probing: Probing
    base: Pretraining
    cache: EncoderCache
    early_stop: bool

    def __call__(self, point: Point, worker: Workers, report: Callable[[Scores], None]) -> Scores:
        objective = self.base.with_(**point).chosen

        def watch(step: int, encoder: Encoder) -> None:
            if self.early_stop and step == objective.steps // 3:
                report(self.probing.scores(encoder, worker.device))

        encoder = self.cache.trained(objective, self.tracks, worker, watch)
        return self.probing.scores(encoder, worker.device)

    def train_shared_layers(self, points: list[Point], space: Workspace) -> None:
        """Ahead of the trials and from the bottom up, so that no two train the same layer."""
        uses = Counter(stage for p in points for stage in self.base.with_(**p).chosen.stages())
        shared = sorted((stage for stage in uses if uses[stage] > 1), key=lambda s: len(s.layers))

        def train(objective: Objective, worker: Workers) -> None:
            with suppress(GenreRayError):  # it comes again in the trials, which list it
                self.cache.trained(objective, self.tracks, worker)

        for _, level in groupby(shared, lambda stage: len(stage.layers)):
            stages = list(level)
            run_each(
                train,
                stages,
                space.resources,
                seconds=sum(each.workload(self.tracks).core_seconds() for each in stages),
                title="Training shared layers",
                shared=space.shared(),
            )


def run_trials(
    experiment: Experiment, folds: Sequence[Fold], base: Pretraining, search: Search
) -> Sweep:
    """Score every trial on each fold's training tracks. The last decides what is stopped and best.

    Trials are kept in the cache, so a stopped sweep resumes.
    """
    inputs, space, grid = experiment.inputs, experiment.inputs.space, search.grid()
    for point in grid:
        base.with_(**point)  # refuses a bad value before any work starts
    unlabelled = inputs.unlabelled or inputs.features
    if len(unlabelled.tracks) > search.trial_tracks:  # shards are in random order already
        sample = unlabelled.tracks.sort_by("key").slice(0, search.trial_tracks)
        unlabelled = replace(unlabelled, index=sample)
    subsets, context = [fold.rest for fold in folds], max(search.context or [base.context])
    data, (cache, tracks) = experiment.training_set, material_for(unlabelled, base, space)
    cache, widest = (
        replace(cache, logs=None),
        base.with_(context=context).chosen.build(tracks.layout),
    )
    probing = Probing.sample(experiment.data.task, data, subsets, widest, base.seed)

    # A grid that is widened keeps its finished trials; Optuna's history suits only its own ranges.
    is_grid = search.search == "grid"
    probes = [array.tolist() for array in (data.targets, *probing.subsets)]
    plan = (search.revision, search.early_stop, is_grid or search.axes())
    key = fingerprint(cache.key(base.chosen), inputs.features.fingerprint, probes, plan)
    folder = storage.join(space.cache, "trials", key)
    trials = [_decoded(storage.read(file.uri)) for file in storage.walk(folder)]
    trials = [trial for trial in trials if not is_grid or trial.point in grid]
    total, done = len(grid) if is_grid else search.trials, [trial.point for trial in trials]

    def record(trial: Trial) -> None:
        if trial.status != "failed":
            name = f"{fingerprint(trial.point, len(trials))}.json"
            storage.write(storage.join(folder, name), json.dumps(trial).encode())
        trials.append(trial)
        progress.advance("Sweeping", len(trials), total)

    if len(trials) < total:
        function = _TrialFunction(tracks.in_memory(), probing, base, cache, search.early_stop)
        pending = [point for point in grid if point not in done] if is_grid else []
        function.train_shared_layers(pending, space)
        progress.advance("Sweeping", len(trials), total)
        points = pending or Sampling(search.choices(), total, trials.copy(), base.seed)
        seconds = (total - len(trials)) * base.chosen.workload(tracks).core_seconds()
        tune(function, points, record, space.resources, seconds=seconds, shared=space.shared())
    if not any(trial.status == "finished" for trial in trials):
        raise GenreRayError(f"every trial failed, the first with: {trials[0].error}")
    trials.sort(key=lambda trial: sorted(trial.point.items()))
    best, last = (
        base.with_(**_best(trials, -1).point),
        replace(probing, subsets=probing.subsets[-1:]),
    )
    (baseline,), (untrained,) = map(
        last.scores, (None, last.scaled(best.chosen.build(tracks.layout)))
    )
    (encoder,) = encoders_for(unlabelled, [best], space)
    return Sweep(
        trials, baseline.accuracy, untrained.accuracy, encoder, experiment.data.task.measure
    )


def _best(trials: list[Trial], fold: int) -> Trial:
    finished = (trial for trial in trials if trial.status == "finished")
    return max(finished, key=lambda trial: trial.scores[fold])


def _decoded(content: bytes) -> Trial:
    point, status, scores, _ = json.loads(content)
    return Trial(point, status, [ProbeScore(*score) for score in scores])
