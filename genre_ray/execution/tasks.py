"""Running a cross-validation's folds: one Ray task each, unless Ray would only add to the wait."""

from contextlib import nullcontext
from typing import Any

from genre_ray import progress
from genre_ray.models.settings import METHODS
from genre_ray.stages import cluster
from genre_ray.stages.fitting import Fit
from genre_ray.stages.settings import Resources
from genre_ray.stages.workers import alone, here, mailbox, stays_here


def run_folds(fits: list[Fit], task: str, resources: Resources) -> None:
    method = METHODS[fits[0].lesson.settings.method]
    if not method.has_network:
        resources = resources.model_copy(update={"device": "cpu"})
    is_quick = len(fits) == 1 or sum(len(fit.lesson.tracks) for fit in fits) <= method.quick_tracks
    progress.advance(task, 0, len(fits))
    if is_quick and stays_here(resources):
        _in_turn(fits, task, resources)
    else:
        _in_parallel(fits, task, resources)
    progress.advance(task, len(fits), len(fits))


def _in_turn(fits: list[Fit], task: str, resources: Resources) -> None:
    with here(resources) as team:
        for done, fit in enumerate(fits, start=1):
            fit.train_and_test(team, task if len(fits) == 1 else "")
            progress.advance(task, done, len(fits))


def _in_parallel(fits: list[Fit], task: str, resources: Resources) -> None:
    claim = cluster.capacity(resources).task_claim(len(fits), resources)
    import ray

    run_fold = ray.remote(_run_fold).options(num_cpus=claim["CPU"], num_gpus=claim["GPU"])
    # A lone fold has no neighbours to count, so it reports its epochs.
    with mailbox() if len(fits) == 1 else nullcontext() as box:
        running = [run_fold.remote(fit, int(claim["CPU"]), box and (box, task)) for fit in fits]
        try:
            while running:
                finished, running = ray.wait(running)
                ray.get(finished)
                if not box:
                    progress.advance(task, len(fits) - len(running), len(fits))
        except BaseException as error:
            for unfinished in running:
                ray.cancel(unfinished)
            raise cluster.user_error(error) from None


def _run_fold(fit: Fit, threads: int, reporting: tuple[Any, str] | None) -> None:
    relay = progress.listening(reporting[0].post.remote) if reporting else nullcontext()
    with relay, alone(fit.space.resources, threads) as team:
        fit.train_and_test(team, reporting[1] if reporting else "")
