"""Claiming outputs: a command replaces only what it made itself, for the same kind of job."""

import hashlib
import json
import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class OutputFile:
    """A table or a picture. A hidden file beside it says which job wrote it, and with what bytes.

    Making one checks that it may be written, so that no work is done in vain.
    """

    uri: str
    job: str  # such as "predict genre"
    overwrite: bool = False
    inputs: Iterable[storage.Uri | None] = ()  # never replaced, whatever `overwrite` says

    def __post_init__(self) -> None:
        storage.check_access(self.uri)
        if not storage.is_s3(self.uri) and os.path.isdir(self.uri):
            raise GenreRayError(f"{self.uri} is a folder: name a file")
        for source in (storage.absolute(uri) for uri in self.inputs if uri):
            both_exist = os.path.exists(source) and os.path.exists(self.uri)
            if source == self.uri or (both_exist and os.path.samefile(source, self.uri)):
                raise GenreRayError(f"{self.uri} is an input as well: writing it would destroy it")
        self._replaceable()

    def write(self, content: bytes) -> None:
        # Both versions are vouched for meanwhile, in case this process ends between the writes.
        versions = [_digest(content), *self._replaceable()]
        storage.write(self._record_uri, json.dumps({"job": self.job, "sha256": versions}).encode())
        storage.write(self.uri, content)

    @property
    def _record_uri(self) -> str:
        folder, name = posixpath.split(self.uri)
        return storage.join(folder, f"{_MARKER}.{name}")

    def _replaceable(self) -> list[str]:
        """The hash of our own earlier output, if that is here. Anything else is refused."""
        if self.overwrite or not storage.is_file(self.uri):
            return []
        try:
            record: Any = json.loads(storage.read(self._record_uri))
        except FileNotFoundError, ValueError:
            reason = "exists, and nothing shows that this command wrote it"
        else:
            if record["job"] != self.job:
                reason = f"holds the output of `{record['job']}`, not of `{self.job}`"
            elif (digest := _digest(storage.read(self.uri))) in record["sha256"]:
                return [digest]
            else:
                reason = "has been edited since genre-ray wrote it"
        raise GenreRayError(f"{self.uri} {reason}: choose another name, or give --overwrite")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
