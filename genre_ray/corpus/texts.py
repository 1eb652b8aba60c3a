"""Text files, whatever their encoding and line ends."""

import codecs
import math

import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import progress, storage
from genre_ray.corpus import catalog
from genre_ray.corpus.grids import UnknownSourceError
from genre_ray.storage.base import with_retries

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # of those that fit, the first is taken
_CHUNK_BYTES = 1 << 22


def read_utf8(uri: str) -> bytes:
    """The text, with "\\n" for every line end. A `str` would be up to four times as large."""
    from charset_normalizer import from_bytes

    # Its own ranking reads some short UTF-8 files as Windows-1252, so it may rule nothing out.
    matches = from_bytes(
        storage.read(uri), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match))[:8]:
        raise UnknownSourceError(
            f"{uri} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark:"
            " save it as 'CSV UTF-8'"
        )
    if match.encoding == "cp1252":
        progress.say(f"{uri} is not UTF-8, and is read as Windows-1252")
    content = match.raw if match.encoding == "utf_8" else text.encode()
    return (
        bytes(content).replace(codecs.BOM_UTF8, b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    )


def read_lines(uri: str) -> list[str]:
    """Stripped lines, without blank ones and comments."""
    lines = map(str.strip, read_utf8(uri).decode().split("\n"))
    return [line for line in lines if line and not line.startswith("#")]


def split_lines(content: bytes) -> pa.Array:
    return pc.split_pattern(pa.array([content], pa.large_string()), "\n").values


def check_length(uri: str, *, lines_a_row: int = 1) -> None:
    """Refuse a file of too many rows, without holding it in memory."""

    def count() -> None:
        feeds = returns = 0
        with storage.open_file(uri, ahead=_CHUNK_BYTES) as file:
            while chunk := file.read(_CHUNK_BYTES):
                feeds, returns = feeds + chunk.count(b"\n"), returns + chunk.count(b"\r")
                lines = max(feeds, returns) + (chunk[-1] not in b"\n\r\0")
                if lines > lines_a_row * catalog.MAX_TRACKS + 1:  # and a header
                    raise catalog.too_many(uri)

    with_retries(count)
