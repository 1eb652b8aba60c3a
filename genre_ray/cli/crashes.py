"""Telling the user when the command's process dies with no chance to speak.

Native code can abort, call `_exit` or be killed for its memory, and what it printed is in the log.
So a shell waits on a pipe meanwhile. If that closes unannounced, it runs this file as a script,
with only the standard library.
"""

import faulthandler
import os
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_WAIT = 'trap "" INT TERM HUP; read -r all_is_well || exec "$@"'
_TAIL_BYTES = 100_000
_LONGEST_CAUSE = 300
_SHOW_CURSOR = "\x1b[?25h"  # a progress bar hides it
_RAY_LINE = r"^\[[\d :,-]+ {level} \d+ \d+\] (?:\S+: )?"
# The most telling first.
_CAUSES = {
    _RAY_LINE.format(level="C") + "(.+)": "Ray ended the command",
    _RAY_LINE.format(level="E") + r"(.+?)\. .*will terminate": "Ray lost its head node",
    r"^\s*what\(\): (.+)": "a C++ library ended the command",
    r"^Fatal Python error: (.+)": "the command crashed",
}


@contextmanager
def reported(log: str) -> Iterator[None]:
    """If this process dies inside, one line on the present standard error names `log`."""
    report = [sys.executable, "-I", "-S", __file__, log]
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WAIT, "sh", *report], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    if not faulthandler.is_enabled():
        faulthandler.enable(2)  # a fatal signal leaves its name and the Python stack in the log
    try:
        yield
    finally:
        watcher.communicate(b"\n")


def describe(log_text: str) -> str:
    for pattern, event in _CAUSES.items():
        if found := re.search(pattern, log_text, re.MULTILINE):
            cause = "".join(filter(str.isprintable, found[1].split("*** StackTrace")[0]))
            return f"{event}: {cause.strip()[:_LONGEST_CAUSE]}"
    return "the command was killed, perhaps for lack of memory, or a library ended it"


def _report(log: str) -> None:
    with open(log, "a+b") as file:
        file.seek(max(0, os.path.getsize(log) - _TAIL_BYTES))
        text = file.read().decode(errors="replace")
    start = f"{_SHOW_CURSOR}\n" if sys.stderr.isatty() else ""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    hint = f"; `ulimit -v` allows only {limit / 1e9:.1f} GB" * (limit != resource.RLIM_INFINITY)
    print(f"{start}error: {describe(text)}{hint} (log: {log})", file=sys.stderr)


if __name__ == "__main__":
    _report(sys.argv[1])
