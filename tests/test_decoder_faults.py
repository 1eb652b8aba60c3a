"""A fault of ours or of the machine is an error, and never a track's outcome."""

import errno
import io
import os
import resource
import sys
from contextlib import closing

import numpy as np
import pytest
import soundfile

from genre_ray import GenreRayError, storage
from genre_ray.corpus.audio import Excerpt, decode
from genre_ray.corpus.decoder import Decoder
from genre_ray.errors import BadTrackError
from genre_ray.features.shards import read_frames
from tests.signals import chirp, encode


class FailingFile(io.BytesIO):
    def __init__(self, content, calls):
        super().__init__(content)
        self.calls_left = calls

    def _count(self):
        self.calls_left -= 1
        if self.calls_left == -1:
            raise OSError(errno.EIO, "Input/output error")

    def read(self, count):
        self._count()
        return super().read(count)

    def seek(self, *place):
        self._count()
        return super().seek(*place)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mp3", "libmp3lame"), ("flac", "flac"), ("opus", "libopus"), ("m4a", "aac")],
)
def test_a_disk_error_at_any_moment_is_raised(tmp_path, suffix, codec):
    content = encode(tmp_path / f"a.{suffix}", chirp(6, 48000), 48000, codec).read_bytes()
    sound = FailingFile(content, 10**6)
    decode(Excerpt("", 4, 1), lambda _: sound)
    for calls in range(10**6 - sound.calls_left):
        with pytest.raises(OSError, match="Input/output"):
            decode(Excerpt("", 4, 1), lambda _, calls=calls: FailingFile(content, calls))


@pytest.fixture
def song(tmp_path):
    soundfile.write(tmp_path / "song.wav", np.zeros(600 * 1000), 1000)
    return Excerpt(str(tmp_path / "song.wav"), 0, 1)


def assert_blames_no_file(decoder, excerpt, message):
    with pytest.raises(GenreRayError, match=message) as caught:
        decoder.decode(excerpt, 10**6)
    assert not isinstance(caught.value, BadTrackError)


def test_a_bug_is_not_the_files_fault(song):
    with closing(Decoder()) as decoder:
        assert_blames_no_file(decoder, song._replace(sample_rate=None), r"song\.wav \(TypeError")


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize(
    ("limit", "message"),
    [(resource.RLIMIT_NOFILE, "Too many open files"), (resource.RLIMIT_AS, "memory")],
)
def test_a_machine_at_its_limits_is_not_the_files_fault(song, limit, message):
    with closing(Decoder()) as decoder:
        decoder.decode(song, 10**6)
        resource.prlimit(decoder.start().pid, limit, (3, 3))
        assert_blames_no_file(decoder, song._replace(duration=None), message)


@pytest.mark.parametrize("start_up", ["raise ImportError", "import os; os.abort()"])
def test_a_decoder_that_cannot_start_is_not_the_files_fault(song, tmp_path, monkeypatch, start_up):
    (tmp_path / "soxr.py").write_text(start_up)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    with closing(Decoder()) as decoder:
        assert_blames_no_file(decoder, song, "could not start")


def test_a_header_with_an_absurd_rate_is_the_files_fault(tmp_path):
    soundfile.write(tmp_path / "a.wav", chirp(1, 22050), 1)
    with pytest.raises(BadTrackError, match=r"unreadable.* 1 Hz"):
        decode(Excerpt(str(tmp_path / "a.wav"), 0, None))


def failing_with(number):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_shard_is_not_called_damaged_for_a_disk_error(monkeypatch):
    monkeypatch.setattr(storage, "read", failing_with(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        read_frames("shard.parquet")


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EIO])
def test_a_failed_write_names_its_path_and_keeps_the_old_file(tmp_path, monkeypatch, number):
    (tmp_path / "index").write_text("old")
    monkeypatch.setattr(os, "fsync", failing_with(number))
    with pytest.raises((GenreRayError, OSError), match=f"{tmp_path}/index"):
        storage.write(f"{tmp_path}/index", b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
