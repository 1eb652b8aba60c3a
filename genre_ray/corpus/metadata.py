"""The artist, album, title and genre that an audio file states."""

from contextlib import closing, suppress
from typing import BinaryIO

import av
from av.container import InputContainer

from genre_ray import storage
from genre_ray.corpus.artists import is_placeholder
from genre_ray.corpus.containers import containers, id3_container, id3_size


def read_metadata(uri: str) -> dict[str, str]:
    """Without decoding the file. A bad file has none; `extract` reports it."""
    absent = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError
    with (
        suppress(av.FFmpegError, *absent),
        storage.open_file(uri) as file,
        closing(containers(file)) as links,
    ):
        if container := next(filter(None, links), None):
            return metadata_of(container, file)
    return {}


def metadata_of(container: InputContainer, file: BinaryIO) -> dict[str, str]:
    """What the container states, and for the rest, an ID3 tag that it was opened behind."""
    position, found = file.tell(), _stated(container)
    if container.format.name != "mp3" and id3_size(file):
        with suppress(av.FFmpegError), id3_container(file) as id3:
            found = _stated(id3) | found
    file.seek(position)
    return found


def _stated(container: InputContainer) -> dict[str, str]:
    holders = [container.metadata, *(stream.metadata for stream in container.streams.audio)]
    found = {key.lower(): value for holder in holders for key, value in holder.items()}
    texts = {name: _as_text(found.get(name, "")) for name in ("artist", "album", "title", "genre")}
    if texts["genre"].lower() == "unknown":
        del texts["genre"]
    names = ("artist", "album")  # "Traditional" is a genre, and "Untitled" a title
    return {k: v for k, v in texts.items() if v and not (k in names and is_placeholder(v))}


def _as_text(value: str) -> str:
    """PyAV escapes bytes that are not UTF-8. ID3v1, RIFF and AIFF hold Latin-1 or Windows-1252."""
    content = value.encode(errors="surrogateescape")
    try:
        return content.decode().strip()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace").strip()
