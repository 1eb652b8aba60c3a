"""Running one function on a team of Ray Train workers, and hearing from them meanwhile."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import torch

from genre_ray import progress
from genre_ray.errors import GenreRayError, StorageUnavailableError
from genre_ray.models.team import Team
from genre_ray.stages import cluster
from genre_ray.stages.settings import Resources
from genre_ray.threads import MOST_THREADS, compute_threads

T = TypeVar("T")

_RESTARTS = 5
_MOST_WORKERS_PER_CPU = 4


class Mailbox:
    """A Ray actor between the workers and the driver."""

    def __init__(self) -> None:
        self._events: list[progress.Event] = []
        self._outcome: Any = None

    def post(self, event: progress.Event) -> None:
        self._events.append(event)

    def collect(self) -> list[progress.Event]:
        events, self._events = self._events, []
        return events

    def settle(self, outcome: Any = None) -> Any:
        """Keep the first result or error that is offered, and return whatever is kept."""
        if self._outcome is None:
            self._outcome = outcome
        return self._outcome


@contextmanager
def mailbox() -> Iterator[Any]:
    """A mailbox whose events reach this thread's progress listener."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    box: Any = ray.remote(Mailbox).options(num_cpus=0, scheduling_strategy=here).remote()
    listener, done = progress.listener.get(), threading.Event()

    def relay() -> None:
        is_last = False
        while not is_last:
            is_last = done.wait(0.5)
            for event in ray.get(box.collect.remote()):
                listener(event)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield box
    finally:
        done.set()
        thread.join()
        ray.kill(box)


@contextmanager
def alone(resources: Resources, threads: int) -> Iterator[Team]:
    """The team of one that a plain Ray task trains with."""
    device, memory_gb = cluster.device(), resources.memory_gb
    if device != "cpu" and not memory_gb:
        memory_gb = torch.cuda.mem_get_info()[1] / 2e9 / resources.tasks_per_gpu
    with _tuned(threads):
        yield Team(device=device, memory_gb=memory_gb)


def stays_here(resources: Resources) -> bool:
    """Whether this process can do all that one worker would: it is one machine, with no GPU."""
    has_gpu = resources.device == "auto" and torch.cuda.is_available()
    return not (cluster.is_given() or has_gpu or resources.device == "gpu")


@contextmanager
def here(resources: Resources) -> Iterator[Team]:
    """This process as a team of one."""
    with _tuned(None):
        yield Team(memory_gb=resources.memory_gb)


def on_workers(work: Callable[[Team], T | None], resources: Resources, *, cache: str) -> T:
    """Run `work` on every worker and return the leader's result.

    Ray Train replaces a lost worker and calls `work` again, which resumes from its own checkpoint.
    """
    if resources.workers is None and stays_here(resources):
        with here(resources) as team:
            return cast(T, work(team))
    workers, claim = _layout(resources)
    import ray
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from genre_ray.stages.rendezvous import Rendezvous

    kind = "GPU" if "GPU" in claim else "CPU"
    progress.say(f"Starting {workers} training worker{'s' * (workers > 1)} on {kind}")
    with mailbox() as box, cluster.scratch(cache, "ray-train") as run_folder:
        trainer = TorchTrainer(
            lambda: _serve(work, box, resources, max(1, int(claim["CPU"]))),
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
        outcome = ray.get(box.settle.remote())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve(work: Callable[[Team], Any], box: Any, resources: Resources, threads: int) -> None:
    import ray
    import ray.train.torch

    if ray.get(box.settle.remote()) is not None:
        return  # a restart after another worker's error, which would only happen again
    context = ray.train.get_context()
    size = context.get_world_size()
    team = Team(
        context.get_world_rank(),
        size,
        torch.distributed.all_reduce if size > 1 else None,
        str(ray.train.torch.get_device()),
        resources.memory_gb,
    )
    try:
        with _tuned(threads), progress.listening(box.post.remote):
            result = work(team)
    except StorageUnavailableError:
        raise
    except (GenreRayError, PermissionError) as error:
        ray.get(box.settle.remote(error))
        if size > 1:
            raise  # or the others could wait in an all-reduce for half an hour
    else:
        if team.leads:
            ray.get(box.settle.remote(result))


@contextmanager
def _tuned(threads: int | None) -> Iterator[None]:
    torch.set_flush_denormal(True)  # weights that decay towards zero would slow every product
    try:
        with compute_threads(threads):
            yield
    finally:
        torch.set_flush_denormal(False)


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
