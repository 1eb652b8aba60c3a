"""Starting a Ray of our own, on loopback, and joining one that is up.

Ray offers no option for some of this, so it leans on the releases that pyproject.toml admits.
"""

import logging
import os
import resource
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from genre_ray.errors import GenreRayError

LOOPBACK_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # at 0, no port leaves loopback, on Linux too
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    LOOPBACK_SWITCH: "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working directory
}
_ANSWER_SECONDS = 15
_JOB_STOP_SECONDS = 20  # from SIGTERM to SIGKILL. Ray's own 3 are too few on a busy machine
_CLIENT_SCHEME, _CLIENT_PORT = "ray://", 10001


@contextmanager
def private_ray(**options: Any) -> Iterator[str]:
    """A new Ray for this machine alone. Gives its address. `options` are those of `ray.init`."""
    with environment(_PRIVATE), tempfile.TemporaryDirectory(prefix="genre-ray-") as home:
        import ray
        from ray._private import parameter

        # With Ray's fixed port for this, a machine's second Ray could run no submitted job.
        any_port = partial(parameter.RayParams, dashboard_agent_listen_port=0)
        with _shutting_down():
            try:
                with (
                    environment({"HOME": _home_without_probes(Path(home))}),
                    _replaced(parameter, "RayParams", any_port),
                    _on_loopback(True),
                ):
                    _init("local", num_cpus=_usable_cpus(), **options)
            except Exception as error:
                raise GenreRayError(_why_not_started(error, options.get("_temp_dir"))) from error
            yield ray.get_runtime_context().gcs_address


@contextmanager
def local_head(port: int) -> Iterator[str]:
    """A private Ray that also takes submitted jobs on `port`. Gives its address for drivers."""
    try:
        socket.create_server(("127.0.0.1", port)).close()  # Ray would quietly take another port
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise GenreRayError(f"cannot listen on port {port} ({reason}): change --port") from None
    for_jobs = {
        # Jobs run `python3`, which must be this one.
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]),
        "RAY_JOB_STOP_WAIT_TIME_S": str(_JOB_STOP_SECONDS),
        "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{port}",
    }
    with environment(_PRIVATE | for_jobs):
        from ray._common.utils import get_default_ray_temp_dir, reset_ray_address
        from ray._private.utils import write_ray_address

        # Ray gives a job any cluster that it finds among the machine's processes, unless the
        # head's folder names one. `ray.init` names none, and all Rays share the usual folder.
        folder = f"{get_default_ray_temp_dir()}-{port}"
        with private_ray(include_dashboard=True, dashboard_port=port, _temp_dir=folder) as address:
            write_ray_address(address, folder)
            try:
                yield address
                with suppress(OSError, RuntimeError):  # the jobs API may have been ended first
                    _stop_jobs()
            finally:
                reset_ray_address(folder)


def watch_head() -> NoReturn:
    """Inside `local_head`, wait. A head that has lost a vital process would leave jobs hanging."""
    from ray._private.worker import global_worker

    node = global_worker.node
    while True:
        time.sleep(1)
        for name, _ in node.dead_processes():
            if name in ("gcs_server", "raylet", "dashboard"):
                raise GenreRayError(
                    f"Ray's {name} has died: start the head again (log: {node.get_logs_dir_path()})"
                )


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Be a driver of the Ray at `address`, which is the value of RAY_ADDRESS."""
    if address.startswith(("http://", "https://")):
        raise GenreRayError(
            f"RAY_ADDRESS is {address}, a jobs API: use `ray job submit`, or unset it to work here"
        )
    from ray._common.network_utils import is_localhost

    with _shutting_down():
        try:
            with _on_loopback(is_localhost(address.rpartition(":")[0].strip("[]"))):
                _require_answer(address)
                _init(address)
        except (ConnectionError, ValueError) as error:
            cause = str(error.__cause__ or error)
            if cause.startswith("No node info found"):
                cause = "none of its nodes is on this machine, so use `ray job submit`"
            raise GenreRayError(f"cannot join a Ray at RAY_ADDRESS={address}: {cause}") from None
        yield


def keep_replica_on_loopback() -> None:
    """From a Serve replica's constructor. It would open a port on every interface afterwards."""
    import ray
    from ray._common.network_utils import build_address, is_localhost
    from ray.serve._private import replica

    add_port, host = replica.add_port_to_grpc_server, ray.util.get_node_ip_address()
    if is_localhost(host):
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, build_address(host, 0))


@contextmanager
def own_signal_handlers() -> Iterator[None]:
    """Put back the handlers of SIGINT and SIGTERM, which Ray replaces for good."""
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            # Only the main thread can, and only a handler that was set from Python.
            with suppress(ValueError, TypeError):
                signal.signal(number, handler)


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


def _init(address: str, **options: Any) -> None:
    import ray

    try:
        with own_signal_handlers():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except SystemExit as exit:
        if exit.code == signal.SIGTERM:  # Ray's handler took it, so hand it on
            signal.raise_signal(signal.SIGTERM)
        raise


@contextmanager
def _shutting_down() -> Iterator[None]:
    import psutil
    import ray
    from ray._private import worker

    try:
        yield
    finally:
        # Ray ends the processes that it started here. Theirs could linger for a minute.
        node: Any = worker._global_node
        offspring = []
        for _, process in node.live_processes() if node else []:
            with suppress(psutil.Error):
                offspring += psutil.Process(process.pid).children(recursive=True)
        with own_signal_handlers():
            ray.shutdown(wait_for_processes=True)
        for process in offspring:
            with suppress(psutil.Error):
                process.kill()


def _require_answer(address: str) -> None:
    """`ray.init` would try for many minutes, in silence."""
    import grpc
    from ray._private.grpc_utils import init_grpc_channel
    from ray._private.ray_constants import GLOBAL_GRPC_OPTIONS
    from ray._private.services import canonicalize_bootstrap_address

    if address.startswith(_CLIENT_SCHEME):
        target = address.removeprefix(_CLIENT_SCHEME)
        target += "" if ":" in target else f":{_CLIENT_PORT}"
    else:
        target = str(canonicalize_bootstrap_address(address))  # "auto" becomes a host and port
    with init_grpc_channel(target, GLOBAL_GRPC_OPTIONS) as channel:
        ready = grpc.channel_ready_future(channel)
        try:
            ready.result(_ANSWER_SECONDS)
        except grpc.FutureTimeoutError:
            raise GenreRayError(
                f"no Ray answers at RAY_ADDRESS={address} within {_ANSWER_SECONDS} s:"
                " start it or correct the address, or unset RAY_ADDRESS to work on this machine"
            ) from None
        finally:
            ready.cancel()


def _stop_jobs() -> None:
    """As `ray job stop` does. Left to the head's end, they would be killed without a word."""
    from ray.job_submission import JobSubmissionClient

    client = JobSubmissionClient()
    running = [job.submission_id for job in client.list_jobs() if job.submission_id]
    running = [job for job in running if client.stop_job(job)]
    deadline = time.monotonic() + _JOB_STOP_SECONDS
    while running and time.monotonic() < deadline:
        time.sleep(0.2)
        running = [job for job in running if not client.get_job_status(job).is_terminal()]


def _why_not_started(error: Exception, folder: str | None) -> str:
    from ray._common.utils import get_default_ray_temp_dir

    sessions = Path(folder or get_default_ray_temp_dir()).glob(f"session_*_{os.getpid()}")
    logs = "".join(f" (log: {session / 'logs'})" for session in sorted(sessions)[-1:])
    is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    hint = " It maps its object store whole, which `ulimit -v` may forbid here." * is_limited
    return f"Ray could not start: {str(error).strip().rstrip('.')}.{hint}{logs}"


def _on_loopback(is_wanted: bool) -> AbstractContextManager[None]:
    """Ray reads LOOPBACK_SWITCH on import, which the caller's program may have done already."""
    from ray._private import ray_constants

    is_open = ray_constants.ENABLE_RAY_CLUSTER and not is_wanted
    return _replaced(ray_constants, "ENABLE_RAY_CLUSTER", is_open)


@contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)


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
