"""Sweep trials on Ray Tune: pre-train a stack, then probe its codes."""

import itertools
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from genre_ray import progress, storage
from genre_ray.errors import GenreRayError
from genre_ray.evaluation.probing import Probing, Score
from genre_ray.models.encoder import Encoder
from genre_ray.models.frames import TrackFrames
from genre_ray.models.settings import Pretraining
from genre_ray.models.stacking import Shelf, pretrain_stack
from genre_ray.stages import cluster
from genre_ray.stages.settings import Search
from genre_ray.stages.workers import alone
from genre_ray.stages.workspace import Workspace

_MAX_GRID = 10_000
_TASK = "Sweeping"
_QUIET_TUNE = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}


class Trial(NamedTuple):
    point: dict[str, Any]  # the swept settings
    status: str  # "finished", "stopped early" or "failed"
    scores: list[Score]  # one a contest
    error: str | None = None


@dataclass(frozen=True)
class Bench:
    """What all trials share. It goes to the object store once."""

    tracks: TrackFrames
    probing: Probing
    base: Pretraining
    search: Search
    shelf: Shelf
    space: Workspace

    def recipe(self, point: dict[str, Any]) -> Pretraining:
        return self.base.with_(**point)


def run_trials(bench: Bench, folder: str) -> list[Trial]:
    """Every trial of the search. Each is noted in `folder`, so a stopped sweep resumes."""
    trials = [_decoded(storage.read(file.uri)) for file in storage.walk(folder)]
    grid = _grid(bench)
    if bench.search.search == "grid":
        trials = [trial for trial in trials if trial.point in grid]
        pending = [point for point in grid if point not in [trial.point for trial in trials]]
    else:
        pending = [{}] * max(0, bench.search.trials - len(trials))
    if pending:
        _tune(bench, pending, trials, folder)
    if not any(trial.status == "finished" for trial in trials):
        raise GenreRayError(f"every trial failed, the first with: {trials[0].error}")
    return sorted(trials, key=lambda trial: sorted(trial.point.items()))


def _tune(bench: Bench, pending: list[dict[str, Any]], trials: list[Trial], folder: str) -> None:
    resources = bench.space.resources
    claim = cluster.capacity(resources).task_claim(len(pending), resources)
    from ray import tune

    total = len(trials) + len(pending)
    progress.advance(_TASK, len(trials), total)

    class Recorder(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            result, point = trial.last_result, trial.config["point"]
            if "error" in result:
                note(Trial(point, "failed", [], result["error"]))
                return
            status = "finished" if result["rung"] == 2 else "stopped early"
            done = Trial(point, status, [Score(*score) for score in json.loads(result["scores"])])
            storage.write(storage.join(folder, f"{trial.trial_id}.json"), json.dumps(done).encode())
            note(done)

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            note(Trial(trial.config["point"], "failed", [], "its worker died"))

    def note(trial: Trial) -> None:
        trials.append(trial)
        progress.advance(_TASK, len(trials), total)

    is_grid = bench.search.search == "grid"
    if is_grid:
        _train_shared_layers(bench, [bench.recipe(point) for point in pending], claim)
    stopper = tune.schedulers.ASHAScheduler("rung", max_t=2, grace_period=1, reduction_factor=2)
    trainable = tune.with_parameters(_trial, bench=bench, threads=int(claim["CPU"]))
    with (
        cluster.environment(_QUIET_TUNE),
        cluster.scratch(bench.space.cache, "ray-tune") as run_folder,
    ):
        tune.Tuner(
            tune.with_resources(trainable, claim),
            param_space={"point": tune.grid_search(pending) if is_grid else _domains(bench.search)},
            tune_config=tune.TuneConfig(
                metric="accuracy",
                mode="max",
                num_samples=1 if is_grid else len(pending),
                search_alg=None if is_grid else _optuna(bench, trials),
                scheduler=stopper if bench.search.early_stop else None,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                **run_folder,
                callbacks=[Recorder()],
                verbose=0,
            ),
        ).fit()


def _trial(config: dict[str, Any], bench: Bench, threads: int) -> None:
    from ray import tune

    recipe = bench.recipe(config["point"])

    def report(rung: int, encoder: Encoder) -> None:
        scores = bench.probing.scores(encoder, team.device)
        tune.report({"rung": rung, "accuracy": scores[-1].accuracy, "scores": json.dumps(scores)})

    def watch(step: int, encoder: Encoder) -> None:
        if bench.search.early_stop and step == recipe.steps // 3:
            report(1, encoder)

    try:
        with alone(bench.space.resources, threads) as team:
            report(2, pretrain_stack(bench.tracks, recipe, team, bench.shelf, watch=watch))
    except Exception as error:  # Tune would not tell its callbacks the cause
        tune.report({"rung": 2, "accuracy": 0, "error": str(error) or repr(error)})


def _train_shared_layers(bench: Bench, recipes: list[Pretraining], claim: dict[str, float]) -> None:
    """Ahead of the trials and from the bottom up, so that no two of them train the same layer."""
    import ray

    uses = Counter(
        recipe.with_(layers=recipe.layers[:depth])
        for recipe in recipes
        for depth in range(1, len(recipe.layers) + 1)
    )
    shared = sorted(
        (stack for stack in uses if uses[stack] > 1), key=lambda stack: len(stack.layers)
    )
    if not shared:
        return
    train = ray.remote(_train_stack).options(num_cpus=claim["CPU"], num_gpus=claim["GPU"])
    stored, done = ray.put(bench), 0
    for _, level in itertools.groupby(shared, lambda stack: len(stack.layers)):
        running = [train.remote(stored, stack, int(claim["CPU"])) for stack in level]
        while running:
            progress.advance("Training shared layers", done, len(shared))
            _, running = ray.wait(running)  # a failure here comes again in its trials
            done += 1
    progress.advance("Training shared layers", done, done)


def _train_stack(bench: Bench, recipe: Pretraining, threads: int) -> None:
    with alone(bench.space.resources, threads) as team:
        pretrain_stack(bench.tracks, recipe, team, bench.shelf)


def _choices(search: Search) -> dict[str, list[Any]]:
    axes = search.axes() | {"layers": [",".join(map(str, sizes)) for sizes in search.layers]}
    return {name: list(dict.fromkeys(values)) for name, values in axes.items()}


def _grid(bench: Bench) -> list[dict[str, Any]]:
    choices = _choices(bench.search)
    combinations = itertools.islice(itertools.product(*choices.values()), _MAX_GRID + 1)
    points = [dict(zip(choices, values, strict=True)) for values in combinations]
    if len(points) > _MAX_GRID and bench.search.search == "grid":
        raise GenreRayError(f"the grid has over {_MAX_GRID:,} points: use --search optuna")
    for point in points:
        bench.recipe(point)  # refuses a bad value before any work starts
    return points


def _domains(search: Search) -> dict[str, Any]:
    from ray import tune

    def domain(name: str, values: list[Any]) -> Any:
        if len(values) == 1 or name in ("layers", "autoencoder", "context"):
            return tune.choice(values)
        return (tune.loguniform if min(values) > 0 else tune.uniform)(min(values), max(values))

    return {name: domain(name, values) for name, values in _choices(search).items()}


def _optuna(bench: Bench, earlier: list[Trial]) -> Any:
    from ray.tune.search import ConcurrencyLimiter
    from ray.tune.search.optuna import OptunaSearch

    searcher = OptunaSearch(
        seed=bench.base.seed + len(earlier),  # or a resumed sweep would draw the same points again
        points_to_evaluate=[{f"point/{k}": v for k, v in t.point.items()} for t in earlier] or None,
        evaluated_rewards=[trial.scores[-1].accuracy for trial in earlier] or None,
    )
    # Trials that all start at once could learn nothing from each other.
    return ConcurrencyLimiter(searcher, max_concurrent=max(2, bench.search.trials // 4))


def _decoded(content: bytes) -> Trial:
    point, status, scores, _ = json.loads(content)
    return Trial(point, status, [Score(*score) for score in scores])
