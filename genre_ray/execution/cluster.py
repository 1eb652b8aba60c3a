"""The Ray that stages share, and the files that its nodes must share.

Stages import Ray inside their functions: it is slow to import, a stage whose work is all done
needs none, and a private Ray's switches must be set before the import.
"""

import os
import socket
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.execution import startup
from genre_ray.execution.startup import LOOPBACK_SWITCH as LOOPBACK_SWITCH
from genre_ray.execution.startup import environment as environment
from genre_ray.execution.startup import local_head as local_head
from genre_ray.execution.startup import own_signal_handlers as own_signal_handlers
from genre_ray.execution.startup import watch_head as watch_head

RETRIES = 10
"""Of a task whose worker or node is lost. Ray Data would try for ever, and others 3 times."""

_SHARE = "use an s3:// URI, or a disk that is mounted at the same path on every node"
_scopes: list[ExitStack] = []
_private_scopes: list[ExitStack] = []  # the one, if any, that holds a Ray which we started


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


def check_durable(uri: storage.Uri) -> str:
    root = storage.absolute(uri)
    if "/runtime_resources/working_dir_files/" in root:
        raise GenreRayError(
            f"{uri} is inside Ray's temporary copy of the working directory and would be deleted"
            " with the job: give an s3:// URI or an absolute path that every node shares"
        )
    return root


def check_shared(uris: Sequence[str]) -> None:
    """Refuse files that some node cannot read: a disk it lacks, or S3 without credentials."""
    import ray

    up = nodes()
    if not is_given() or (len(up) == 1 and not any(map(storage.is_s3, uris))):
        return
    look, expected = ray.remote(num_cpus=0)(_first_unseen), list(storage.describe(uris))
    answers = [look.options(scheduling_strategy=on_node(n["NodeID"])).remote(expected) for n in up]
    for node, problem in zip(up, ray.get(answers), strict=True):
        if problem:
            raise GenreRayError(f"on node {node['NodeManagerAddress']}, {problem}: {_SHARE}")


def require_seen(uris: Sequence[str]) -> None:
    """On a worker, which may have joined after `check_shared` and would write to its own disk."""
    if problem := _first_unseen([uri for uri in uris if not storage.is_s3(uri)]):
        raise GenreRayError(f"on node {socket.gethostname()}, {problem}: {_SHARE}")


@contextmanager
def scratch() -> Iterator[dict[str, Any]]:
    """Where Train or Tune may keep a run's own state, which only the driver's node reads.

    In S3 they would go through pyarrow, which reads fewer of the AWS settings than we do.
    """
    with tempfile.TemporaryDirectory(prefix="genre-ray-", ignore_cleanup_errors=True) as folder:
        yield {"name": uuid.uuid4().hex, "storage_path": folder}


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


def nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def own_node_has_cpus() -> bool:
    import ray

    own = ray.get_runtime_context().get_node_id()
    return any(node["NodeID"] == own and node["Resources"].get("CPU") for node in nodes())


def on_node(node: str) -> Any:
    """A scheduling strategy. It is soft, so that a node that has just died does not fail a job."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node, soft=True)
