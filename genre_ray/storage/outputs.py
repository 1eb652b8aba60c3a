"""Claiming an output folder, so that nobody's own files are overwritten."""

from genre_ray import storage
from genre_ray.errors import GenreRayError

_MARKER = ".genre-ray"


def claim(uri: str, kind: str) -> None:
    """Mark a new or empty folder as holding a `kind` of output, or accept one so marked."""
    storage.check_access(uri)
    marker = marker_of(uri)
    # The folder is looked at first: a racing run writes its marker before anything else.
    in_use = storage.is_file(uri) or next(storage.walk(uri), None) is not None
    if not storage.is_file(marker):
        if in_use:
            raise GenreRayError(
                f"{uri} holds files that genre-ray did not write: choose a new or empty folder"
            )
        storage.write_if_absent(marker, kind.encode())
    found = storage.read(marker).decode()
    if found != kind:
        raise GenreRayError(f"{uri} holds the output of `{found}`: choose another folder")


def marker_of(uri: str) -> str:
    return storage.join(uri, _MARKER)
