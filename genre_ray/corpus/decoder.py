"""Decoding in a child process, so that a file that kills or hangs FFmpeg costs only itself."""

import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import BinaryIO

import av
import numpy as np

from genre_ray.corpus.audio import Audio, Excerpt, decode
from genre_ray.errors import BadTrackError, GenreRayError
from genre_ray.memory import reuse_freed_arrays
from genre_ray.storage.base import with_retries

LOOK_AHEAD = 6
"""Files worth announcing: enough to hide 0.3 s of a store's delay behind the work on others."""

_SLOWEST_BYTES_PER_SECOND = 200_000
_START_SECONDS = 300
# What bad bytes can make a decoder die of. Any other signal is the machine's or a person's.
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGABRT}


class _DecoderDiedError(GenreRayError):
    """It could not start, or was killed. That says nothing about the file."""


class Decoder:
    """Owns one child process at a time. The child ends when its parent does."""

    def __init__(self, timeout_seconds: float = 60) -> None:
        self._timeout_seconds = timeout_seconds
        self._child: subprocess.Popen[bytes] | None = None
        self._begun: Excerpt | None = None  # sent ahead, and not yet answered
        self._expects_more = False  # it holds files open that were announced
        self._is_ready = False  # it has loaded its libraries

    def decode(self, excerpt: Excerpt, size: int, upcoming: Sequence[Excerpt] = ()) -> Audio:
        """The child fetches `upcoming` meanwhile, and decodes the first while the caller works.

        BadTrackError is the file's fault. Any other error is ours or the machine's.
        """
        timeout = self._timeout_seconds + size / _SLOWEST_BYTES_PER_SECOND
        try:
            return with_retries(lambda: self._ask([excerpt, *upcoming], timeout))
        except BadTrackError as error:
            if error.cause not in ("crashed", "timed_out"):
                raise
        except _DecoderDiedError:
            pass
        # Once may be chance, such as a moment's want of memory.
        return with_retries(lambda: self._ask([excerpt, *upcoming], timeout))

    def start(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            self._aws_variables = _aws_variables()
            self._pipe, theirs = Pipe()
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-m", __name__, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
        return self._child

    def refresh(self) -> None:
        """Drop a child that has begun work that is now unwanted, or whose S3 settings are stale."""
        if self._child and (self._expects_more or self._aws_variables != _aws_variables()):
            self.close()

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.wait()
            self._pipe.close()
            self._child, self._begun = None, None
            self._expects_more = self._is_ready = False

    def _ask(self, excerpts: list[Excerpt], timeout: float) -> Audio:
        if self._begun not in (None, excerpts[0]):
            self.close()  # the caller gave up what it had announced
        child = self.start()
        try:
            if not self._is_ready:
                if not self._pipe.poll(_START_SECONDS):
                    raise GenreRayError(f"the decoder did not start in {_START_SECONDS} s")
                self._is_ready = self._pipe.recv()
            if self._begun is None:
                self._pipe.send(excerpts)
            self._begun, self._expects_more = None, len(excerpts) > 1
            if not self._pipe.poll(timeout):
                raise BadTrackError("timed_out", f"the decoder was stuck for {timeout:.0f} s")
            reply = self._pipe.recv()
            if not isinstance(reply, Exception):
                samples, *rest = reply
                audio = Audio(self._receive(samples), *rest)
                self._begin(excerpts[1:])
                return audio
        except EOFError, ConnectionError:
            error = self._cause_of_death(child.wait(), excerpts[0].uri)
            self.close()
            raise error from None
        except BaseException:
            self.close()  # its late answer must not be taken for the next file's
            raise
        raise reply

    def _cause_of_death(self, status: int, uri: str) -> GenreRayError:
        how = f"signal {-status}" if status < 0 else f"status {status}"
        if not self._is_ready:
            return _DecoderDiedError(
                f"the decoder could not start ({how}): see its error output, and check that"
                ' `python -c "import av, soxr"` works'
            )
        if -status in _CRASHES:
            return BadTrackError("crashed", f"the decoder died of {how}")
        return _DecoderDiedError(
            f"the decoder was ended by {how} while it read {uri}, as happens when memory runs"
            " out: free some or take shorter excerpts, and run the same command again"
        )

    def _begin(self, excerpts: list[Excerpt]) -> None:
        if excerpts:
            self._begun = excerpts[0]
            with suppress(OSError):  # a child that has died is found out by the next question
                self._pipe.send(excerpts)

    def _receive(self, samples: int) -> np.ndarray:
        waveform = np.empty(samples, np.float32)
        unfilled = waveform.data.cast("B")
        while unfilled:
            count = os.readv(self._pipe.fileno(), [unfilled])
            if not count:
                raise EOFError
            unfilled = unfilled[count:]
        return waveform


def _aws_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("AWS_")}


_idle: list[Decoder] = []
os.register_at_fork(after_in_child=_idle.clear)  # two processes must not share a pipe


@contextmanager
def idle_decoder() -> Iterator[Decoder]:
    """A decoder for the caller alone. It is kept for the next, who is spared its start."""
    try:
        decoder = _idle.pop()
    except IndexError:
        decoder = Decoder()
    decoder.refresh()
    try:
        yield decoder
    finally:
        decoder.refresh()
        _idle.append(decoder)


def start_decoder() -> None:
    """Ahead of need, so that it starts up while this process imports torch."""
    with idle_decoder() as decoder:
        decoder.start()


class _Opener:
    """Opens files before they are needed, so that no CPU waits for a distant store."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(LOOK_AHEAD)
        self._opening: dict[Excerpt, Future[BinaryIO]] = {}

    def open(self, upcoming: list[Excerpt], excerpt: Excerpt) -> BinaryIO:
        early = self._opening.pop(excerpt, None)
        file = early.result() if early else excerpt.open()
        self._opening = {
            later: self._opening.get(later) or self._pool.submit(later.open) for later in upcoming
        }
        return file


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    reuse_freed_arrays()
    opener = _Opener()
    pipe.send(True)
    with open(pipe.fileno(), "wb", closefd=False) as raw:
        while True:
            excerpt, *upcoming = pipe.recv()
            try:
                waveform, *rest = decode(excerpt, partial(opener.open, upcoming))
            except GenreRayError as error:
                pipe.send(error)
            except Exception as error:
                pipe.send(_fault(error, excerpt.uri))
            else:
                pipe.send((len(waveform), *rest))
                raw.write(waveform.data)
                raw.flush()
                del waveform  # or two would be held while the next is decoded


def _fault(error: Exception, uri: str) -> GenreRayError:
    if isinstance(error, OSError):
        cause, remedy = error.strerror or str(error), "mend that, or leave the file out"
    elif isinstance(error, MemoryError):
        cause, remedy = "memory ran out", "free some or take shorter excerpts"
    else:
        traceback.print_exception(error)
        cause = f"{type(error).__name__}: {error}"
        remedy = f"that is a fault of genre-ray or of PyAV {av.__version__}, so upgrade them"
    return GenreRayError(
        f"could not decode {uri} ({cause}): {remedy}, and run the same command again"
    )


if __name__ == "__main__":
    try:
        _serve(Connection(int(sys.argv[1])))
    except EOFError, ConnectionError:
        os._exit(0)
