"""Running a sweep's trials on Ray Tune."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from genre_ray.evaluation.probing import ProbeScore
from genre_ray.execution import capacity, cluster
from genre_ray.execution.capacity import Claim
from genre_ray.execution.settings import Resources
from genre_ray.execution.tasks import alone
from genre_ray.training.workers import Workers

Point = dict[str, Any]
Scores = list[ProbeScore]  # one a subset of the tracks; the last decides what is stopped
TrialFunction = Callable[[Point, Workers, Callable[[Scores], None]], Scores]
"""It may report its scores once on the way, and is then stopped if it is in the worse half."""

_RESTARTS = 3  # of a trial whose worker or node is lost
_QUIET_TUNE = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}


class Trial(NamedTuple):
    point: Point  # the swept settings
    status: str  # "finished", "stopped early" or "failed"
    scores: Scores
    error: str | None = None


class Sampling(NamedTuple):
    """Points for Optuna to choose: any float between its list's ends, or else one of the list."""

    choices: dict[str, list[Any]]
    trials: int  # in all, the `earlier` ones included
    earlier: list[Trial]
    seed: int


def tune(
    function: TrialFunction,
    points: list[Point] | Sampling,
    record: Callable[[Trial], None],
    resources: Resources,
    *,
    seconds: float,
    shared: Sequence[str],
) -> None:
    count = points.trials - len(points.earlier) if isinstance(points, Sampling) else len(points)
    claim = capacity.claim_for(count, resources, seconds)
    cluster.check_shared(shared)
    from ray import tune

    class Recorder(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            result = trial.last_result
            status = "finished" if result["rung"] == 2 else "stopped early"
            scores = [ProbeScore(*score) for score in json.loads(result["scores"])]
            error = result.get("error")
            record(Trial(trial.config["point"], "failed" if error else status, scores, error))

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            record(Trial(trial.config["point"], "failed", [], "its worker died"))

    if isinstance(points, Sampling):
        space, search = _domains(points), {"num_samples": count, "search_alg": _optuna(points)}
    else:
        space, search = tune.grid_search(points), {}
    stopper = tune.schedulers.ASHAScheduler("rung", max_t=2, grace_period=1, reduction_factor=2)
    trainable = tune.with_parameters(
        _trial, function=function, resources=resources, claim=claim, shared=shared
    )
    with cluster.environment(_QUIET_TUNE), cluster.scratch() as run_folder:
        tune.Tuner(
            tune.with_resources(trainable, claim.bundle),
            param_space={"point": space},
            tune_config=tune.TuneConfig(
                metric="accuracy", mode="max", scheduler=stopper, reuse_actors=True, **search
            ),
            run_config=tune.RunConfig(
                **run_folder,
                failure_config=tune.FailureConfig(_RESTARTS),
                callbacks=[Recorder()],
                verbose=0,
            ),
        ).fit()


def _trial(
    config: Point,
    function: TrialFunction,
    resources: Resources,
    claim: Claim,
    shared: Sequence[str],
) -> None:
    from ray import tune

    def report(scores: Scores, rung: int = 1) -> None:
        tune.report({"rung": rung, "accuracy": scores[-1].accuracy, "scores": json.dumps(scores)})

    try:
        cluster.require_seen(shared)
        with alone(resources, claim) as worker:
            report(function(config["point"], worker, report), rung=2)
    except Exception as error:  # Tune would not tell its callbacks the cause
        tune.report({"rung": 2, "accuracy": 0, "scores": "[]", "error": str(error) or repr(error)})


def _domains(sampling: Sampling) -> dict[str, Any]:
    from ray import tune

    def domain(values: list[Any]) -> Any:
        if len(values) == 1 or not isinstance(values[0], float):
            return tune.choice(values)
        return (tune.loguniform if min(values) > 0 else tune.uniform)(min(values), max(values))

    return {name: domain(values) for name, values in sampling.choices.items()}


def _optuna(sampling: Sampling) -> Any:
    from ray.tune.search import ConcurrencyLimiter
    from ray.tune.search.optuna import OptunaSearch

    earlier = sampling.earlier
    searcher = OptunaSearch(
        seed=sampling.seed + len(earlier),  # or a resumed sweep would draw the same points again
        points_to_evaluate=[{f"point/{k}": v for k, v in t.point.items()} for t in earlier] or None,
        evaluated_rewards=[trial.scores[-1].accuracy for trial in earlier] or None,
    )
    # Trials that all start at once could learn nothing from each other.
    return ConcurrencyLimiter(searcher, max_concurrent=max(2, sampling.trials // 4))
