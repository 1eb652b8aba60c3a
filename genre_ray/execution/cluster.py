"""Joining or starting Ray, and what the cluster can give.

Stages import Ray inside their functions: it is slow to import, a stage whose work is all done
needs none, and a private Ray's switches must be set before the import.
"""

import logging
import math
import os
import secrets
import shutil
import socket
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.execution.settings import Resources
from genre_ray.threads import MOST_THREADS

LOOPBACK_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # at 0, no port leaves loopback, on Linux too
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    LOOPBACK_SWITCH: "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working directory
}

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
    if not address:
        _start_private(include_dashboard=False)
        return
    if address.startswith(("http://", "https://")):
        raise GenreRayError(
            f"RAY_ADDRESS is {address}, a jobs API: use `ray job submit`, or unset it to work here"
        )
    try:
        _init(address)
    except ConnectionError as error:
        raise GenreRayError(f"no Ray answers at RAY_ADDRESS={address}: {error}") from None


@contextmanager
def local_head(port: int) -> Iterator[str]:
    """A private Ray that also takes submitted jobs on `port`. Gives its address for drivers."""
    # Jobs run `python3`, which must be this one.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    socket.create_server(("127.0.0.1", port)).close()  # Ray would quietly take another port
    with ray_scope(), environment({"PATH": path}):
        yield _start_private(include_dashboard=True, dashboard_port=port)


def _start_private(**options: Any) -> str:
    _private_scopes.append(_scopes[0])
    _scopes[0].callback(_private_scopes.clear)
    _scopes[0].enter_context(environment(_PRIVATE))
    home = _scopes[0].enter_context(tempfile.TemporaryDirectory(prefix="genre-ray-"))
    with environment({"HOME": _home_without_probes(Path(home))}):
        return _init("local", num_cpus=_usable_cpus(), **options)


def _init(address: str, **options: Any) -> str:
    import ray

    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    _scopes[0].callback(ray.shutdown)
    return ray.get_runtime_context().gcs_address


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
    yield {"name": name, "storage_path": storage.join(cache, f".{kind}")}
    with suppress(OSError):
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


def _usable_cpus() -> int | None:
    """Ray heeds a container's quota but not `taskset` or a batch scheduler's affinity."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return allowed if allowed != os.cpu_count() else None


def _home_without_probes(scratch: Path) -> str:
    """The user's home, as links, plus the one file that stops Ray's cloud-metadata probes."""
    home = Path.home()
    for entry in home.glob(".*"):
        if entry.name != ".ray":
            (scratch / entry.name).symlink_to(entry)
    # Ray would make its token in the scratch home, and still use it once that is gone.
    token = home / ".ray" / "auth_token"
    with suppress(OSError):
        token.parent.mkdir(mode=0o700, exist_ok=True)
        with open(os.open(token, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(secrets.token_hex(32))
    if token.exists():
        (scratch / ".ray").mkdir(mode=0o700)
        shutil.copy(token, scratch / ".ray")
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    return str(scratch)


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
