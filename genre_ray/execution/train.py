"""Running one function on several workers that train together, with Ray Train."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from genre_ray import progress
from genre_ray.errors import GenreRayError, StorageUnavailableError
from genre_ray.execution import capacity, cluster
from genre_ray.execution.capacity import Claim
from genre_ray.execution.placement import RAY_PAYS_FROM_SECONDS, runs_here
from genre_ray.execution.relay import relay
from genre_ray.execution.settings import Resources
from genre_ray.execution.tasks import run_each
from genre_ray.threads import training_threads
from genre_ray.training.workers import Workers
from genre_ray.training.workload import Workload
from genre_ray.wording import counted

_MOST_WORKERS_PER_CPU = 4
_NODE_START_SECONDS = 300


def on_workers[T](
    work: Callable[[Workers], T],
    resources: Resources,
    workload: Workload,
    *,
    seconds: float,
    shared: Sequence[str],
) -> T:
    """Run `work` on every worker and return the leader's result.

    Ray Train replaces a lost worker and calls `work` again, which resumes from its own checkpoint.
    Brief work is left to `run_each`, which is done before Ray Train would have started.
    """
    is_brief = seconds <= RAY_PAYS_FROM_SECONDS and not resources.workers
    if is_brief or runs_here(resources, seconds=seconds, pieces=1):
        return run_each(
            lambda _, only: work(only), [None], resources, seconds=seconds, title="", shared=shared
        )[0]
    workers, claim = layout(resources, workload, seconds)
    cluster.check_shared(shared)
    import ray
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from genre_ray.execution.rendezvous import Rendezvous

    kind = "GPU" if claim.gpus else "CPU"
    progress.say(f"Starting {counted(workers, 'training worker')} on {kind}")
    with relay() as actor, cluster.scratch() as run_folder:
        trainer = TorchTrainer(
            lambda: _serve(work, actor, resources, claim.threads, shared),
            torch_config=Rendezvous(),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=bool(claim.gpus), resources_per_worker=claim.bundle
            ),
            run_config=RunConfig(
                **run_folder,
                failure_config=FailureConfig(max_failures=cluster.RETRIES),
            ),
        )
        try:
            with cluster.own_signal_handlers():
                trainer.fit()
        except SystemExit:  # Ray Train answers Ctrl-C by exiting as if all were well
            raise KeyboardInterrupt from None
        result = ray.get(actor.settle.remote())
    if isinstance(result, Exception):
        raise result
    return result


def _serve(
    work: Callable[[Workers], Any],
    actor: Any,
    resources: Resources,
    threads: int,
    shared: Sequence[str],
) -> None:
    import ray
    import ray.train.torch

    if ray.get(actor.settle.remote()) is not None:
        return  # a restart after another worker's error, which would only happen again
    context = ray.train.get_context()
    size = context.get_world_size()
    workers = Workers(
        context.get_world_rank(),
        size,
        torch.distributed.all_reduce if size > 1 else None,
        str(ray.train.torch.get_device()),
        resources.memory_gb,
    )
    try:
        cluster.require_seen(shared)
        with training_threads(threads), progress.reporting_to(actor.post.remote):
            result = work(workers)
    except StorageUnavailableError:
        raise
    except (GenreRayError, PermissionError) as error:
        ray.get(actor.settle.remote(error))
        if size > 1:
            raise  # or the others could wait in an all-reduce for half an hour
    else:
        if workers.is_leader:
            ray.get(actor.settle.remote(result))


def layout(resources: Resources, workload: Workload, seconds: float) -> tuple[int, Claim]:
    """How many workers, and what each claims. The cluster then has room for them."""
    workers = resources.workers
    if capacity.uses_gpus(resources, seconds):
        if workers:
            capacity.require("GPU", workers, resources, "lower --workers")
        else:
            capacity.grow("GPU", workload.best_gpus(slack_seconds=_NODE_START_SECONDS), resources)
        return workers or workload.best_gpus(capacity.count("GPU")), capacity.on_gpu()
    workers = workers or 1
    capacity.require("CPU", 1, resources)
    capacity.grow("CPU", workers, resources)
    least = math.ceil(workers / _MOST_WORKERS_PER_CPU)
    capacity.require("CPU", least, resources, "lower --workers")
    if (sharers := math.ceil(workers / capacity.count("CPU"))) > 1:
        return workers, Claim(math.floor(100 / sharers) / 100)
    return workers, capacity.on_cpus(workers)
