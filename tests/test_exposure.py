"""Rays of our own: where they listen, whose jobs they take, and how they end.

Each is slow to start, so the tests follow a few through their lives.
"""

import ipaddress
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from genre_ray.execution.cluster import LOOPBACK_SWITCH
from tests.processes import Head, alive, family, finish, genre_ray, start, submit, wait_for

pytestmark = pytest.mark.slow

# Nothing that confines the other tests. Gloo fails if it is left to look for this interface.
UNCONFINED = {LOOPBACK_SWITCH: None, "GLOO_SOCKET_IFNAME": "absent0", "RAY_ADDRESS": None}
ENDLESS = ["--layers", 64, "--optimizer", "adam", "--passes", 10**6, "--checkpoint-seconds", 0.2]

# Room for the driver and its threads, but not for the heads' object stores.
_UNDER_A_MEMORY_LIMIT = """
import psutil, ray, resource, genre_ray.stages.extract
limit = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
"""


@pytest.fixture(scope="module")
def frames(music, tmp_path_factory):
    out = tmp_path_factory.mktemp("frames")
    genre_ray("extract", music, "--out", out)
    return out


def wait_for_checkpoint(out, process):
    wait_for(lambda: list(out.glob("cache/checkpoints/*/checkpoint.json")) or process.poll())
    assert process.poll() is None, process.communicate()


def assert_two_workers_and_all_on_loopback(processes):
    listening = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            title = " ".join(process.cmdline())
            sockets = process.net_connections()
            listening += [(title, each.laddr.ip) for each in sockets if not each.raddr]
    assert sum("RayTrainWorker" in title for title, _ in listening) >= 4  # Ray's port, and gloo's
    for title, host in listening:
        assert ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback, (host, title)


def is_part_of_job(process):
    with suppress(psutil.NoSuchProcess):
        return re.search("pretrain.py|TrainWorker|TrainController", " ".join(process.cmdline()))


def assert_nothing_left(processes, out):
    wait_for(lambda: not alive(processes), seconds=30)
    # Ray kills its workers. Their checkpoint's folder is cleared when the training is finished.
    assert {draft.parent.parent.name for draft in out.rglob("*.part")} <= {"checkpoints"}


def test_a_private_ray_stays_on_loopback_and_ends_with_its_command(frames, tmp_path):
    out, home = tmp_path / "out", tmp_path / "home"
    home.mkdir()
    words = ["pretrain", frames, "--out", out, *ENDLESS]
    variables = UNCONFINED | {"HOME": str(home)}
    # With Ray imported already, as in a notebook, its switch comes too late.
    training = start(*words, "--workers", 2, env=variables, before="import ray")
    try:
        wait_for_checkpoint(out, training)
        started = family(training)
        assert_two_workers_and_all_on_loopback(started)
    finally:
        training.terminate()
    assert "Stopped" in finish(training, status=128 + signal.SIGTERM).stderr
    assert_nothing_left(started, out)
    assert (home / ".ray/auth_token").stat().st_mode & 0o777 == 0o600

    again = start(*words)
    try:
        assert any("resuming after step" in line for line in again.stderr)
    finally:
        again.terminate()
    finish(again, status=128 + signal.SIGTERM)


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """The last tests that use them end them."""
    # Ray takes the first of a set of addresses, so with one hash seed one head would be wrong.
    variables = UNCONFINED | {"PYTHONHASHSEED": "0"}
    folders = [tmp_path_factory.mktemp("head") for _ in range(2)]
    with Head(folders[0], variables) as first, Head(folders[1], variables) as second:
        (folders[1] / "genre-ray.toml").unlink()  # it names an S3 bucket
        yield first, second


def test_a_job_trains_on_its_own_head_on_loopback_until_it_is_stopped(heads, frames, tmp_path):
    _, head = heads
    words = ["jobs/pretrain.py", frames, "--out", tmp_path, "--workers", 2, *ENDLESS]
    training = submit("--submission-id", "job", "--", *words, env=head.environment)
    wait_for_checkpoint(tmp_path, training)
    assert_two_workers_and_all_on_loopback(family(head.process))

    job = [each for each in family(head.process) if is_part_of_job(each)]
    subprocess.run(["ray", "job", "stop", "job"], env=os.environ | head.environment, check=True)
    assert "Stopped. Run the same command" in finish(training).stdout
    assert_nothing_left(job, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce the limit")
def test_a_driver_that_cannot_map_rays_memory_says_so(heads, music, tmp_path):
    _, head = heads
    options = {"env": head.environment | {"MALLOC_ARENA_MAX": "1"}, "before": _UNDER_A_MEMORY_LIMIT}
    message = genre_ray("extract", music, "--out", tmp_path, status=1, **options).stderr
    assert re.search("error: Ray ended the command: mmap failed.*ulimit -v.*log: ", message)


def test_sigterm_to_a_head_stops_its_jobs_first(heads, tmp_path):
    head, _ = heads
    script = f"trap 'touch {tmp_path}/stopped' TERM; echo joins $RAY_ADDRESS; sleep 600 & wait"
    job = submit("--", "sh", "-c", script, env=head.environment | {"PYTHONUNBUFFERED": "1"})
    joined = next(line for line in job.stdout if line.startswith("joins"))
    assert joined.split()[1] == head.environment["RAY_ADDRESS"]
    started = family(head.process)
    assert head.stop(signal.SIGTERM).stderr == "Ray has stopped.\n"
    job.communicate(timeout=60)
    assert (tmp_path / "stopped").exists()
    assert_nothing_left(started, tmp_path)


def test_a_head_that_dies_or_any_mute_address_is_an_error(heads, music, tmp_path):
    _, head = heads
    started = family(head.process)
    next(each for each in started if each.name() == "gcs_server").kill()
    assert "gcs_server has died" in finish(head.process, status=1).stderr
    assert_nothing_left(started, tmp_path)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        mute = [head.environment["RAY_ADDRESS"], f"127.0.0.1:{silent.getsockname()[1]}"]
        commands = [
            start("extract", music, "--out", tmp_path / str(index), env={"RAY_ADDRESS": address})
            for index, address in enumerate([*mute, "no port"])
        ]
        *unanswered, malformed = (finish(each, status=1).stderr for each in commands)
    for address, message in zip(mute, unanswered, strict=True):
        assert f"no Ray answers at RAY_ADDRESS={address}" in message
    assert "RAY_ADDRESS=no port: Invalid address" in malformed
