"""Getting CPUs and GPUs from a cluster that may have to start them, and sharing them out."""

import math
import time
from functools import cache
from typing import Literal, NamedTuple

from genre_ray import progress
from genre_ray.errors import GenreRayError
from genre_ray.execution import autoscaler, cluster, gpus
from genre_ray.execution.settings import Resources
from genre_ray.threads import MOST_THREADS
from genre_ray.wording import counted

Kind = Literal["CPU", "GPU"]

NEW_GPU_PAYS_FROM_SECONDS = 600
"""Of one core's work. With less, CPUs are done before a GPU's node has started."""

_AUTOSCALER_MINUTES, _FIXED_MINUTES = 15, 0.5
_REMINDER_SECONDS = 60


class Claim(NamedTuple):
    """What one task or worker holds."""

    cpus: float
    gpus: float = 0

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus}


def claim_for(tasks: int, resources: Resources, seconds: float) -> Claim:
    """For each of so many independent tasks, which share a GPU only if there are too few."""
    if uses_gpus(resources, seconds):
        return on_gpu(min(resources.tasks_per_gpu, math.ceil(tasks / count("GPU"))))
    require("CPU", 1, resources)
    return on_cpus(tasks)


def on_gpu(sharers: int = 1) -> Claim:
    """With its share of the CPUs that come with a GPU, since those make its examples."""
    sizes = (node["Resources"] for node in cluster.nodes())
    cpus = min(size.get("CPU", 0) / size["GPU"] for size in sizes if size.get("GPU"))
    return Claim(min(MOST_THREADS, int(cpus / sharers)), math.floor(1e4 / sharers) / 1e4)


def on_cpus(tasks: int) -> Claim:
    """The most CPUs that so many tasks can each have at once, since none spans two nodes."""
    nodes = [int(node["Resources"].get("CPU", 0)) for node in cluster.nodes()]
    sizes = range(min(MOST_THREADS, max(nodes)), 0, -1)
    return Claim(next((n for n in sizes if sum(cpus // n for cpus in nodes) >= tasks), 1))


def uses_gpus(resources: Resources, seconds: float) -> bool:
    """For work of about `seconds` on one core. If so, at least one is up, and torch can use it."""
    cluster.connect()
    if resources.device == "cpu":
        return False
    if resources.device == "gpu":
        require("GPU", 1, resources)
    elif resources.workers or seconds >= NEW_GPU_PAYS_FROM_SECONDS:
        grow("GPU", 1, resources)
    problem = _gpu_problem()
    if problem and resources.device == "gpu":
        raise GenreRayError(f"--device is gpu, but {problem}")
    if problem:
        progress.say(f"Using CPUs: {problem}")
    return count("GPU") > 0 and not problem


def count(kind: Kind) -> int:
    """On the nodes that are up, busy or not."""
    return int(sum(node["Resources"].get(kind, 0) for node in cluster.nodes()))


def require(kind: Kind, wanted: int, resources: Resources, remedy: str = "") -> None:
    """Return once the cluster has so many. Ray alone would wait for ever, in silence."""
    cluster.connect()
    if count(kind) >= wanted:
        return
    may_grow = autoscaler.is_present()
    minutes = _minutes(resources, may_grow) if cluster.is_given() else 0
    is_refused = minutes and _wait(kind, wanted, minutes, may_grow=may_grow, queues=True)
    if (present := count(kind)) >= wanted:
        return
    problem = (
        f"this needs {counted(wanted, kind)}, and the Ray cluster has {present or f'no {kind}'}"
    )
    if is_refused:
        problem += " and can get no more"
    elif minutes:
        problem += f" after {_duration(minutes)} (--wait-minutes)"
    raise GenreRayError(f"{problem}: {remedy or f'add a node with {kind}s'}")


def grow(kind: Kind, wanted: int, resources: Resources) -> None:
    """Ask an autoscaler for so many or, if it may not, for half as many, and so on."""
    if count(kind) < wanted and autoscaler.is_present():
        minutes = _minutes(resources, may_grow=True)
        while count(kind) < wanted and _wait(kind, wanted, minutes, may_grow=True, queues=False):
            wanted //= 2


def _wait(kind: Kind, wanted: int, minutes: float, *, may_grow: bool, queues: bool) -> bool:
    """True if the autoscaler refuses. With `queues`, not while other jobs hold what is up."""
    import ray

    started, reminders = time.monotonic(), 0
    group = ray.util.placement_group([{kind: 1}] * wanted)  # unlike a request, it ends with the job
    try:
        while (present := count(kind)) < wanted and time.monotonic() - started < 60 * minutes:
            is_busy = queues and ray.available_resources().get(kind, 0) < present
            if may_grow and not is_busy and autoscaler.refuses(group):
                return True
            if time.monotonic() - started >= reminders * _REMINDER_SECONDS:
                left = _duration(minutes - reminders * _REMINDER_SECONDS / 60)
                progress.say(f"Waiting up to {left} for {counted(wanted, kind)}; {present} up")
                reminders += 1
            time.sleep(0.25)
        return False
    finally:
        ray.util.remove_placement_group(group)


def _minutes(resources: Resources, may_grow: bool) -> float:
    usual = _AUTOSCALER_MINUTES if may_grow else _FIXED_MINUTES
    return usual if resources.wait_minutes is None else resources.wait_minutes


def _gpu_problem() -> str | None:
    nodes = (node for node in cluster.nodes() if node["Resources"].get("GPU"))
    problems = (_problem_on(node["NodeID"], node["NodeManagerAddress"]) for node in nodes)
    return next(filter(None, problems), None)


@cache
def _problem_on(node: str, address: str) -> str | None:
    import ray

    # It claims no GPU, so as not to wait for a busy one, and so needs a process that sees them all.
    seeing = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
    look = ray.remote(num_cpus=0, max_calls=1, runtime_env=seeing)(gpus.problem)
    problem = ray.get(look.options(scheduling_strategy=cluster.on_node(node)).remote())
    return problem and f"on node {address}, {problem}"


def _duration(minutes: float) -> str:
    return f"{minutes:.0f} minutes" if minutes >= 2 else f"{60 * minutes:.0f} s"
