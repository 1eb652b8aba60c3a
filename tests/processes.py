"""The product as its users start it: commands, a head, and jobs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.s3_server import free_ports

ROOT = Path(__file__).parents[1]


def start(*words, env=None, cwd=None, before=""):
    """`before` is Python code to run first. A variable that is None in `env` is removed."""
    main = f"{before}\nfrom genre_ray.cli.main import main\nraise SystemExit(main())"
    variables = os.environ | (env or {})
    return subprocess.Popen(
        [sys.executable, *(["-c", main] if before else ["-m", "genre_ray"]), *map(str, words)],
        env={name: value for name, value in variables.items() if value is not None},
        cwd=cwd,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=_heed_signals,
    )


def _heed_signals():
    """A test run in the background or under `nohup` ignores these, as its children would."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=500)
    finally:
        process.kill()
    assert process.returncode == status, output + errors
    return subprocess.CompletedProcess(process.args, status, output, errors)


def genre_ray(*words, status=0, **options):
    return finish(start(*words, **options), status)


def submit(*words, env, cwd=ROOT):
    return subprocess.Popen(
        [Path(sys.executable).with_name("ray"), "job", "submit", *map(str, words)],
        env=os.environ | env,
        cwd=cwd,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def descendants(title):
    """Processes that this test run started, directly or not, whose title has these words."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def family(process):
    """A process that a test started, and all that it has started in turn."""
    first = psutil.Process(process.pid)
    return [first, *first.children(recursive=True)]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


class Head:
    """`genre-ray head`, in a folder laid out as the image's /app is."""

    def __init__(self, folder, env=None):
        shutil.copytree(ROOT / "jobs", folder / "jobs")
        shutil.copy(ROOT / "cluster" / "genre-ray.toml", folder)
        self.process = start("head", "--port", free_ports(1)[0], cwd=folder, env=env)
        printed = "".join(self.process.stdout.readline() for _ in range(3))
        self.environment = dict(re.findall(r"(\w+)=(\S+)", printed))
        assert self.environment, self.process.stderr.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.stop()

    def stop(self, signal_number=signal.SIGINT):
        self.process.send_signal(signal_number)
        return finish(self.process)
