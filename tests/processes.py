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


def start(*words, env=None, cwd=None):
    return subprocess.Popen(
        [sys.executable, "-m", "genre_ray", *map(str, words)],
        env=os.environ | (env or {}),
        cwd=cwd,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background has Ctrl-C ignored, which children would inherit.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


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
        ["ray", "job", "submit", *map(str, words)],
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


class Head:
    """`genre-ray head`, in a folder laid out as the image's /app is."""

    def __init__(self, folder):
        shutil.copytree(ROOT / "jobs", folder / "jobs")
        shutil.copy(ROOT / "cluster" / "genre-ray.toml", folder)
        self._process = start("head", "--port", free_ports(1)[0], cwd=folder)
        printed = "".join(self._process.stdout.readline() for _ in range(3))
        self.environment = dict(re.findall(r"(\w+)=(\S+)", printed))
        assert self.environment, self._process.stderr.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGINT)
        finish(self._process)
