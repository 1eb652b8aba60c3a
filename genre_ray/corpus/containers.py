"""Opening a file for FFmpeg: by its content, behind any ID3 tags, and one Ogg link at a time."""

import errno
import io
from collections.abc import Generator
from contextlib import suppress
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

# Playlists, concat scripts and the like are left out, so a file can never name another.
_FORMATS = """
    aa aac ac3 ac4 adx aea aiff amr apac ape asf ast au avi avr bonk caf dsf dss dts dtshd dv eac3
    epaf flac flv hca iamf iff ircam lc3 live_flv loas matroska mlp mmf mov mp3 mpc mpc8 mpeg
    mpegts mxf nistsphere nsv nut ogg oma osq pvf qcp qoa rka rm sds shn sox spdif swf tak truehd
    tta voc vqf w64 wav wavarc wsd wtv wv xwma"""
_NO_FOLLOWING = {"format_whitelist": ",".join(_FORMATS.split()), "protocol_whitelist": "none"}
_OGG_FIRST_PAGE = b"OggS\x00\x02" + bytes(8)  # version, first-page flag, position (RFC 3533)
_LARGEST_ALLOCATION = 1 << 31  # FFmpeg refuses more, whatever the machine has


def containers(file: BinaryIO) -> Generator[InputContainer | None]:
    """The file's container, or one for each link of a chained Ogg; None for a damaged link.

    FFmpeg would decode later links with the first one's codebooks. Each is closed by the next.
    """
    start = id3_size(file)
    if _bytes_at(file, start, 4) != b"OggS":
        with _behind_id3(file, start) as container:
            yield container
        return
    while True:
        link = _OggLink(file, start)
        try:
            container = _open(link)
        except av.FFmpegError as error:
            raise_if_out_of_memory(error)
            yield None
        else:
            with container:
                yield container
        if (following := link.next_start()) is None:
            return
        start = following


def is_chained_ogg(file: BinaryIO) -> bool:
    start = id3_size(file)
    return _bytes_at(file, start, 4) == b"OggS" and _OggLink(file, start).next_start() is not None


def id3_size(file: BinaryIO) -> int:
    """The bytes that ID3v2 tags take at the start of a file."""
    size = 0
    while len(header := _bytes_at(file, size, 10)) == 10 and header.startswith(b"ID3"):
        body = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(header[6:])))
        has_footer = header[3] == 4 and header[5] & 0x10
        size += body + (20 if has_footer else 10)
    return size


def id3_container(file: BinaryIO) -> InputContainer:
    """A file's leading ID3v2 tags on a silent MP3, where FFmpeg is sure to read them."""
    silence = b"\xff\xfb\x90\x00".ljust(417, b"\0") * 3
    return _open(_View(io.BytesIO(_bytes_at(file, 0, id3_size(file)) + silence), 0), "mp3")


def raise_if_out_of_memory(error: av.FFmpegError) -> None:
    """FFmpeg gives one error for a machine without memory and for a header that asks too much."""
    if isinstance(error, MemoryError):
        np.empty(_LARGEST_ALLOCATION, np.uint8)  # never touched, so it costs nothing


def _behind_id3(file: BinaryIO, start: int) -> InputContainer:
    """FFmpeg takes whatever follows a large tag for MP3, and few other formats expect a tag."""
    if not start:
        return _open(_View(file, 0))
    header = int.from_bytes(_bytes_at(file, start, 2))
    is_mp3 = header >> 5 == 0x7FF and header & 0b110  # the sync bits, and a layer
    if not is_mp3:
        with suppress(av.InvalidDataError, av.EOFError):  # the tag may misstate its size
            container = _open(_View(file, start))
            if container.format.name != "mp3":
                return container
            container.close()
    return _open(_View(file, 0), "mp3" if is_mp3 else None)


def _open(view: _View, name: str | None = None) -> InputContainer:
    view.seek(0, io.SEEK_SET)
    return av.open(view, "r", name, container_options=_NO_FOLLOWING)


def _bytes_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


class _View:
    """A file from `start` on. It has no name, so FFmpeg cannot go by a wrong extension."""

    def __init__(self, file: BinaryIO, start: int) -> None:
        self._file, self._start = file, start

    def read(self, count: int) -> bytes:
        return self._file.read(count)

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int) -> int:
        if whence == io.SEEK_SET:
            offset += self._start
        try:
            return self._file.seek(offset, whence) - self._start
        except ValueError, OverflowError:
            return -1
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return -1  # a damaged header asked for a place that no file has


class _OggLink(_View):
    """Ends where the next link begins. That is looked for only in what is read anyway."""

    def __init__(self, file: BinaryIO, start: int) -> None:
        super().__init__(file, start)
        self._end: int | None = None
        # A link opens with one first page for each of its streams.
        self._body = start
        while len(page := _bytes_at(file, self._body, 27)) == 27:
            if not page.startswith(_OGG_FIRST_PAGE):
                break
            self._body += 27 + page[26] + sum(file.read(page[26]))
        self._searched = self._body  # no link begins between the body and here

    def read(self, count: int) -> bytes:
        position = self._file.tell()
        content = self._file.read(count + len(_OGG_FIRST_PAGE) - 1)
        found = content.find(_OGG_FIRST_PAGE, max(0, self._body - position))
        if found >= 0 and (self._end is None or position + found < self._end):
            self._end = position + found
        if self._end is not None:
            count = max(0, min(count, self._end - position))
        content = content[:count]
        if position <= self._searched:
            self._searched = max(self._searched, position + len(content))
        self._file.seek(position + len(content))
        return content

    def next_start(self) -> int | None:
        self._file.seek(self._searched)
        while self.read(1 << 20):
            pass
        return self._end
