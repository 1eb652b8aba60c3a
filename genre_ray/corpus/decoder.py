"""Decoding in a child process, so that a file that kills or hangs FFmpeg costs only itself."""

import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import numpy as np

from genre_ray.corpus.audio import Audio, decode
from genre_ray.errors import BadTrackError, GenreRayError
from genre_ray.storage.base import patiently

_SLOWEST_BYTES_PER_SECOND = 200_000


class Decoder:
    """Owns one child process at a time. The child ends when its parent does."""

    def __init__(self, timeout_seconds: float = 60) -> None:
        self._timeout_seconds = timeout_seconds
        self._child: subprocess.Popen[bytes] | None = None

    def decode(self, uri: str, size: int, offset: float, duration: float | None) -> Audio:
        request = (uri, offset, duration)
        timeout = self._timeout_seconds + size / _SLOWEST_BYTES_PER_SECOND
        try:
            return patiently(lambda: self._ask(request, timeout))
        except BadTrackError as error:
            if error.cause not in ("crashed", "timed_out"):
                raise
        # Once may be the machine's doing, such as its out-of-memory killer. Twice is the file's.
        return patiently(lambda: self._ask(request, timeout))

    def start(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            self._pipe, theirs = Pipe()
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-m", __name__, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
        return self._child

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.wait()
            self._pipe.close()
            self._child = None

    def _ask(self, request: tuple[str, float, float | None], timeout: float) -> Audio:
        child = self.start()
        try:
            self._pipe.send(request)
            if not self._pipe.poll(timeout):
                raise BadTrackError("timed_out", f"the decoder was stuck for {timeout:.0f} s")
            reply = self._pipe.recv()
            if not isinstance(reply, Exception):
                samples, *rest = reply
                return Audio(self._receive(samples), *rest)
        except (EOFError, OSError):
            status = child.wait()
            self.close()
            if status > 0:
                raise GenreRayError("the decoder process failed; see its error output") from None
            raise BadTrackError("crashed", f"the decoder died of signal {-status}") from None
        except BaseException:
            self.close()  # its late answer must not be taken for the next file's
            raise
        raise reply

    def _receive(self, samples: int) -> np.ndarray:
        waveform = np.empty(samples, np.float32)
        unfilled = waveform.data.cast("B")
        while unfilled:
            count = os.readv(self._pipe.fileno(), [unfilled])
            if not count:
                raise EOFError
            unfilled = unfilled[count:]
        return waveform


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    with open(pipe.fileno(), "wb", closefd=False) as raw:
        while True:
            request = pipe.recv()
            try:
                waveform, *rest = decode(*request)
            except (GenreRayError, OSError) as error:
                pipe.send(error)
            except Exception as error:  # PyAV raises plain errors on absurd headers
                pipe.send(BadTrackError("unreadable", f"{type(error).__name__}: {error}"))
            else:
                pipe.send((len(waveform), *rest))
                raw.write(waveform.data)
                raw.flush()


if __name__ == "__main__":
    try:
        _serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        os._exit(0)
