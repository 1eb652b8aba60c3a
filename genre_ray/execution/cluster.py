"""The Ray that stages share, and what the cluster can give.

Stages import Ray inside their functions: it is slow to import, a stage whose work is all done
needs none, and a private Ray's switches must be set before the import.
"""

import math
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.execution import startup
from genre_ray.execution.settings import Resources
from genre_ray.execution.startup import LOOPBACK_SWITCH as LOOPBACK_SWITCH
from genre_ray.execution.startup import environment as environment
from genre_ray.execution.startup import local_head as local_head
from genre_ray.execution.startup import own_signal_handlers as own_signal_handlers
from genre_ray.execution.startup import watch_head as watch_head
from genre_ray.threads import MOST_THREADS

_scopes: list[ExitStack] = []
_private_scopes: list[ExitStack] = []  # the one, if any, that holds a Ray which we started


class Capacity(NamedTuple):
    """What the cluster has now or, if it autoscales, can grow to."""

    cpus: int
    gpus: int
    gpus_up: int
    node_cpus: list[int]  # of each node that is up

    def cpus_each(self, count: int) -> int:
        """The most CPUs that `count` tasks can each have at once, since none spans two nodes."""
        sizes = range(max(self.node_cpus), 0, -1)
        return next((n for n in sizes if sum(cpus // n for cpus in self.node_cpus) >= count), 1)

    def task_claim(self, count: int, resources: Resources) -> dict[str, float]:
        if self.gpus:
            return {"CPU": 1, "GPU": math.floor(1e4 / resources.tasks_per_gpu) / 1e4}
        return {"CPU": min(MOST_THREADS, self.cpus_each(count)), "GPU": 0}


@contextmanager
def ray_scope() -> Iterator[None]:
    """Stages inside share one Ray, started when first needed. A caller's own is left running."""
    with ExitStack() as scope:
        _scopes.append(scope)
        try:
            yield
        finally:
            _scopes.pop()


def is_given() -> bool:
    """Whether the user has a Ray for us. If not, small jobs are spared the start of one."""
    return bool(os.environ.get("RAY_ADDRESS")) or (_is_connected() and not _private_scopes)


def _is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def connect() -> None:
    if _is_connected():
        return
    address = os.environ.get("RAY_ADDRESS")  # Ray sets it inside a submitted job
    if address and address != "local":  # Ray's word for a new one
        _scopes[0].enter_context(startup.joined(address))
        return
    _private_scopes.append(_scopes[0])
    _scopes[0].callback(_private_scopes.clear)
    _scopes[0].enter_context(startup.private_ray(include_dashboard=False))


def capacity(resources: Resources) -> Capacity:
    connect()
    import ray

    now, most = ray.cluster_resources(), _autoscaling_limits()
    cpus, gpus = (int(max(now.get(name, 0), most.get(name, 0))) for name in ("CPU", "GPU"))
    if not cpus:
        raise GenreRayError("this Ray cluster has no CPUs to run tasks on: add a worker node")
    if resources.device == "gpu" and not gpus:
        raise GenreRayError("--device is gpu, but this Ray cluster has no GPU and can get none")
    node_cpus = [int(node["Resources"].get("CPU", 0)) for node in _nodes()]
    return Capacity(
        cpus, 0 if resources.device == "cpu" else gpus, int(now.get("GPU", 0)), node_cpus
    )


def device() -> str:
    """The torch device of the calling Ray task or actor."""
    import ray
    import torch

    return "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"


def check_durable(uri: storage.Uri) -> str:
    root = storage.absolute(uri)
    if "/runtime_resources/working_dir_files/" in root:
        raise GenreRayError(
            f"{uri} is inside Ray's temporary copy of the working directory and would be deleted"
            " with the job: give an s3:// URI or an absolute path that every node shares"
        )
    return root


def check_shared(*uris: str) -> None:
    """Refuse files that some node cannot read: a disk it lacks, or S3 without credentials."""
    if not is_given():
        return
    connect()
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    remedy = "use an s3:// URI, or a disk that is mounted at the same path on every node"
    nodes = _nodes()
    local = [uri for uri in uris if not storage.is_s3(uri)]
    if local and len(nodes) == 1 and _autoscaling_limits():
        raise GenreRayError(f"nodes yet to start may not see {local[0]}: use an s3:// URI")
    if len(nodes) == 1 and len(local) == len(uris):
        return
    expected = storage.describe(uris)
    look = ray.remote(num_cpus=0)(_first_unseen)
    # Soft, so that a node that has just died does not fail the job.
    placed = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
    answers = [look.options(scheduling_strategy=on).remote(list(expected)) for on in placed]
    for node, problem in zip(nodes, ray.get(answers), strict=True):
        if problem:
            raise GenreRayError(f"on node {node['NodeManagerAddress']}, {problem}: {remedy}")


@contextmanager
def scratch(cache: str, kind: str) -> Iterator[dict[str, Any]]:
    """Where Train or Tune may keep one run's own state. Ours is kept elsewhere, so this goes."""
    name = uuid.uuid4().hex  # under an old name, Ray would restore that run
    try:
        yield {"name": name, "storage_path": storage.join(cache, f".{kind}")}
    finally:
        with suppress(OSError, GenreRayError):
            storage.delete_folder(storage.join(cache, f".{kind}", name))


def user_error(error: BaseException) -> BaseException:
    """The GenreRayError that Ray wrapped on its way from a worker, or else the error itself."""
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, GenreRayError) and not hasattr(link, "traceback_str"):
            return link
        link = getattr(link, "cause", None) or link.__cause__
    return error


def _first_unseen(uris: list[str]) -> str | None:
    try:
        seen = storage.describe(uris)
    except (GenreRayError, OSError) as error:
        return str(error)
    return next((f"{uri} cannot be seen" for uri in uris if uri not in seen), None)


def _nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def _autoscaling_limits() -> dict[str, int]:
    from ray._private.state import state  # Ray has no public call for this

    return state.get_max_resources_from_cluster_config() or {}
