"""However a command ends, its user is told. None of these starts a Ray."""

import re
import signal
import socket
from pathlib import Path

import pytest

from genre_ray.cli.crashes import describe
from tests.processes import alive, family, finish, genre_ray, start, wait_for

_IN_PLACE_OF_THE_WORK = """
import ctypes, os, resource, signal, sys, time
from dataclasses import replace
from genre_ray.cli import commands
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def show(terminal, _):
    {}
commands.COMMANDS[:] = [replace(command, stage=None, show=show) for command in commands.COMMANDS]
"""

# The write of the second shard stalls, with its draft on the disk.
_STALL_IN_A_WRITE = """
import os, sys, time
def fsync(descriptor, real=os.fsync):
    real(descriptor)
    shards = os.path.join(sys.argv[-1], "shards")
    if os.path.isdir(shards) and len(os.listdir(shards)) == 2:
        open(sys.argv[-1] + ".stalled", "w").close()
        time.sleep(600)
os.fsync = fsync
"""


def doing(work, folder, first=""):
    code = _IN_PLACE_OF_THE_WORK.format(work.replace("\n", "\n    "))
    return start("demo", before=code + first, env={"TMPDIR": str(folder)})


@pytest.mark.parametrize(
    ("work", "status", "cause"),
    [
        ("os.abort()", -signal.SIGABRT, "crashed: Aborted"),
        ("ctypes.string_at(0)", -signal.SIGSEGV, "crashed: Segmentation fault"),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, "was killed"),
        ("os._exit(1)", 1, "a library ended it"),
        ("sys.exit(0)", 1, "SystemExit"),
    ],
)
def test_a_sudden_end_leaves_one_line_that_names_the_log(tmp_path, work, status, cause):
    command = doing(f"os.write(2, b'last words \\xff\\n'); {work}", tmp_path)
    (line,) = finish(command, status).stderr.splitlines()
    assert cause in line
    assert b"last words" in Path(re.search(r"\(log: (.*)\)$", line)[1]).read_bytes()


def test_a_good_end_says_nothing_and_leaves_no_log(tmp_path):
    assert finish(doing("pass", tmp_path)).stderr == ""
    assert not list(tmp_path.iterdir())


def test_rays_own_reason_comes_before_the_signal_that_it_raised():
    log = (
        "[2027-01-04 22:58:01,100 W 7 7] worker.cc:1: slow\n"
        "[2027-01-04 22:58:01,123 C 7 7] shared_memory.cc:40: mmap failed\x1b\n"
        "Fatal Python error: Aborted\n"
    )
    assert describe(log) == "Ray ended the command: mmap failed"


def test_a_head_that_dies_under_a_command_is_named():
    log = (
        "[2027-01-04 23:17:50,291 E 7 8] rpc_client.h:204: Failed to connect to GCS within 60"
        " seconds. GCS may have been killed. The program will terminate.\n"
    )
    assert describe(log) == "Ray lost its head node: Failed to connect to GCS within 60 seconds"


def test_only_a_closed_output_makes_a_broken_pipe_harmless(tmp_path):
    elsewhere = doing("ours, theirs = os.pipe(); os.close(ours); os.write(theirs, b'x')", tmp_path)
    assert "Broken pipe" in finish(elsewhere, status=1).stderr
    under_head = doing("while True: terminal.print('row')", tmp_path)
    under_head.stdout.close()
    assert (under_head.stderr.read(), under_head.wait()) == ("", 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_each_stop_signal_gives_the_same_message(tmp_path, number):
    command = doing("terminal.print('working'); time.sleep(600)", tmp_path)
    command.stdout.readline()
    for process in reversed(family(command)):  # to all, as from a terminal or `ray job stop`
        process.send_signal(number)
    (line,) = finish(command, status=128 + number).stderr.splitlines()
    assert line.startswith("Stopped")
    assert not list(tmp_path.iterdir())


def test_a_repeated_sigterm_does_not_cut_the_clearing_up_short(tmp_path):
    again = "signal.raise_signal(signal.SIGTERM)"
    command = doing(f"try: {again}\nfinally: {again}; terminal.print('cleared')", tmp_path)
    assert finish(command, status=128 + signal.SIGTERM).stdout == "cleared\n"


def test_nohup_is_heeded(tmp_path):
    nohup = "signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    finish(doing("signal.raise_signal(signal.SIGHUP)", tmp_path, first=nohup))


@pytest.mark.slow
def test_sigterm_in_a_write_leaves_no_draft_and_a_rerun_goes_on(music, tmp_path):
    out = tmp_path / "features"
    first = start("extract", music, "--out", out, before=_STALL_IN_A_WRITE)
    wait_for(lambda: out.with_suffix(".stalled").exists() or first.poll() is not None)
    started = family(first)
    assert list(out.rglob("*.part"))
    first.terminate()
    assert "Stopped" in finish(first, status=128 + signal.SIGTERM).stderr
    wait_for(lambda: not alive(started), seconds=30)
    (shard,) = (out / "shards").iterdir()
    written = shard.stat().st_mtime_ns
    assert "48 tracks, 0 failed" in genre_ray("extract", music, "--out", out).stdout
    assert shard.stat().st_mtime_ns == written


def test_a_head_whose_port_is_taken_says_so():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = genre_ray("head", "--port", port, status=1).stderr
    assert f"port {port} (address already in use)" in message
