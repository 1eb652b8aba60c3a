"""The time and peak memory of a whole command."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Run(NamedTuple):
    seconds: float
    peak_gb: float  # the whole process tree, Ray included, shared pages counted once
    largest_gb: float  # its largest process


def command(*words):
    """The seconds that `genre-ray WORDS` takes."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "genre_ray", *map(str, words)], capture_output=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return time.perf_counter() - start


def run_command(*command, gauge_seconds=2.0):
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    peak = largest = 0
    while True:
        try:
            status = process.wait(gauge_seconds)
            break
        except subprocess.TimeoutExpired:
            sizes = [0]
            root = psutil.Process(process.pid)
            for member in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    sizes.append(member.memory_full_info().pss)
            peak, largest = max(peak, sum(sizes)), max(largest, *sizes)
    if status:
        raise RuntimeError(f"{command} ended with status {status}")
    return Run(time.perf_counter() - start, peak / 1e9, largest / 1e9)
