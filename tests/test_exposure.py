"""Rays of our own: where they listen, whose jobs they take, and how they end.

Each is slow to start, so each test follows one through its life.
"""

import ipaddress
import re
import signal
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest

from genre_ray.execution.cluster import LOOPBACK_SWITCH
from tests.processes import Head, alive, family, finish, genre_ray, start, submit, wait_for
from tests.s3_server import free_ports

pytestmark = pytest.mark.slow

# Nothing that confines the other tests. Gloo fails if it is left to look for this interface.
UNCONFINED = {LOOPBACK_SWITCH: None, "GLOO_SOCKET_IFNAME": "absent0", "RAY_ADDRESS": None}
ENDLESS = ["--layers", 64, "--optimizer", "adam", "--passes", 10**6, "--checkpoint-seconds", 0.2]


@pytest.fixture(scope="module")
def frames(music, tmp_path_factory):
    out = tmp_path_factory.mktemp("frames")
    genre_ray("extract", music, "--out", out)
    return out


def wait_for_checkpoint(out, process):
    wait_for(lambda: list(out.glob("cache/checkpoints/*.safetensors")) or process.poll())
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


def assert_nothing_left(processes, out):
    wait_for(lambda: not alive(processes), seconds=30)
    assert not list(out.rglob("*.part"))
    assert not list(out.rglob(".ray-train"))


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


def test_two_heads_keep_to_loopback_and_to_their_own_jobs(frames, tmp_path):
    # Ray takes the first of a set of addresses, so with one hash seed one head would be wrong.
    variables = UNCONFINED | {"PYTHONHASHSEED": "0"}
    with Head(tmp_path / "a", variables) as first, Head(tmp_path / "b", variables) as second:
        waiting = submit("--", "echo joins $RAY_ADDRESS; sleep 600", env=first.environment)
        out = tmp_path / "out"
        (tmp_path / "b/genre-ray.toml").unlink()  # it names an S3 bucket
        words = ["jobs/pretrain.py", frames, "--out", out, "--workers", 2, *ENDLESS]
        training = submit("--submission-id", "job", "--", *words, env=second.environment)
        wait_for_checkpoint(out, training)
        assert_two_workers_and_all_on_loopback(family(second.process))

        job = [each for each in family(second.process) if is_part_of_job(each)]
        stop = ["ray", "job", "stop", "--address", second.environment["RAY_API_SERVER_ADDRESS"]]
        subprocess.run([*stop, "job"], check=True, capture_output=True)
        assert "Stopped. Run the same command" in finish(training).stdout
        assert_nothing_left(job, out)

        started = family(first.process) + family(second.process)
        assert "stopped" in first.stop(signal.SIGTERM).stderr
        assert "stopped" in second.stop(signal.SIGHUP).stderr
        assert f"joins {first.environment['RAY_ADDRESS']}" in waiting.communicate(timeout=60)[0]
        assert_nothing_left(started, out)


def is_part_of_job(process):
    with suppress(psutil.NoSuchProcess):
        return re.search("pretrain.py|TrainWorker|TrainController", " ".join(process.cmdline()))


def test_an_address_that_does_not_answer_is_an_error(music, tmp_path):
    """Ray's own attempts would outlast `finish`."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = [free_ports(1)[0], silent.getsockname()[1]]
        addresses = [*(f"127.0.0.1:{port}" for port in ports), "no port"]
        commands = [
            start("extract", music, "--out", tmp_path / str(index), env={"RAY_ADDRESS": address})
            for index, address in enumerate(addresses)
        ]
        *unanswered, malformed = (finish(each, 1).stderr.splitlines()[-1] for each in commands)
    for port, message in zip(ports, unanswered, strict=True):
        assert f"no Ray answers at RAY_ADDRESS=127.0.0.1:{port}" in message
    assert "RAY_ADDRESS=no port: Invalid address" in malformed
