"""Running one function on several workers that train together, with Ray Train."""

import math
from collections.abc import Callable
from typing import Any

import torch

from genre_ray import progress
from genre_ray.errors import GenreRayError, StorageUnavailableError
from genre_ray.execution import cluster
from genre_ray.execution.placement import runs_here
from genre_ray.execution.relay import relay
from genre_ray.execution.settings import Resources
from genre_ray.execution.tasks import alone
from genre_ray.threads import MOST_THREADS, training_threads
from genre_ray.training.workers import Workers

_RESTARTS = 5
_MOST_WORKERS_PER_CPU = 4


def on_workers[T](
    work: Callable[[Workers], T], resources: Resources, *, seconds: float, cache: str
) -> T:
    """Run `work` on every worker and return the leader's result.

    Ray Train replaces a lost worker and calls `work` again, which resumes from its own checkpoint.
    """
    if runs_here(resources, seconds=seconds, pieces=1):
        with alone(resources) as only:
            return work(only)
    workers, claim = _layout(resources)
    import ray
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from genre_ray.execution.rendezvous import Rendezvous

    kind = "GPU" if "GPU" in claim else "CPU"
    progress.say(f"Starting {workers} training worker{'s' * (workers > 1)} on {kind}")
    with relay() as actor, cluster.scratch(cache, "ray-train") as run_folder:
        trainer = TorchTrainer(
            lambda: _serve(work, actor, resources, max(1, int(claim["CPU"]))),
            torch_config=Rendezvous(),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu="GPU" in claim, resources_per_worker=claim
            ),
            run_config=RunConfig(
                **run_folder,
                failure_config=FailureConfig(max_failures=_RESTARTS),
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


def _serve(work: Callable[[Workers], Any], actor: Any, resources: Resources, threads: int) -> None:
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


def _layout(resources: Resources) -> tuple[int, dict[str, float]]:
    """How many workers, and what each claims. Ray would wait for ever for what cannot be had."""
    capacity = cluster.capacity(resources)
    if capacity.gpus:
        workers = resources.workers or capacity.gpus_up or 1
        if workers > capacity.gpus:
            raise GenreRayError(
                f"{workers} workers need {workers} GPUs, and this cluster can give {capacity.gpus}:"
                " lower --workers"
            )
        return workers, {"CPU": 1, "GPU": 1}
    workers = resources.workers or 1
    if workers > capacity.cpus * _MOST_WORKERS_PER_CPU:
        raise GenreRayError(
            f"{workers} workers are too many for {capacity.cpus} CPUs: lower --workers"
        )
    if workers > capacity.cpus:
        return workers, {"CPU": math.floor(100 / math.ceil(workers / capacity.cpus)) / 100}
    return workers, {"CPU": min(MOST_THREADS, capacity.cpus_each(workers))}
