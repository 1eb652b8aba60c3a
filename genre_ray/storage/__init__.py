"""Bytes at URIs: a local path or `s3://bucket/key`. Every write is atomic."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from functools import cache
from typing import BinaryIO

from genre_ray.errors import GenreRayError
from genre_ray.storage.base import FileInfo, OnSkip, Store, with_retries
from genre_ray.storage.local import LocalStore

Uri = str | os.PathLike[str]


def is_s3(uri: str) -> bool:
    return uri.startswith("s3://")


def absolute(uri: Uri) -> str:
    """The one spelling of a URI, which means the same in any working directory."""
    text = os.fspath(uri)
    scheme, separator, rest = text.partition("://")
    if not separator:
        return os.path.abspath(os.path.expanduser(text))
    if scheme.lower() != "s3":
        raise GenreRayError(f"{scheme}:// is not supported: give a local path or an s3:// URI")
    if {":", "@"} & set(rest.partition("/")[0]):  # not echoed, since it may hold a secret
        raise GenreRayError(
            "an s3:// URI names only bucket and key: use AWS variables for the rest"
        )
    return "s3://" + rest.rstrip("/")


def join(uri: str, *names: str) -> str:
    return posixpath.join(uri, *names)


def open_file(uri: str, *, ahead: int = 0) -> BinaryIO:
    """A seekable stream, whose first `ahead` bytes are likely to be read.

    It does not outwait faults: wrap its whole use in `with_retries`.
    """
    return _store(uri).open(uri, ahead)


def read(uri: str) -> bytes:
    return with_retries(lambda: _store(uri).read(uri))


def write(uri: str, content: bytes) -> None:
    with_retries(lambda: _store(uri).write(uri, content, replace=True))


def write_if_absent(uri: str, content: bytes) -> None:
    """Of several racing writers exactly one wins. Read the file back to learn which."""
    with_retries(lambda: _store(uri).write(uri, content, replace=False))


def delete(uri: str) -> None:
    with_retries(lambda: _store(uri).delete(uri))


def delete_folder(uri: str) -> None:
    """Delete a folder of ours with all that it holds, and its parent if that is then empty."""
    with_retries(lambda: _store(uri).delete_folder(uri))


def is_file(uri: str) -> bool:
    return with_retries(lambda: _store(uri).is_file(uri))


def walk(uri: str, on_skip: OnSkip | None = None) -> Iterator[FileInfo]:
    """Every file below a folder, hidden ones aside. Nothing, if there is no such folder.

    A sub-folder that cannot be read is an error, unless there is an `on_skip` to tell.
    """
    return _store(uri).walk(uri, on_skip)


def describe(uris: Iterable[str]) -> dict[str, FileInfo]:
    """Size and version of those files that exist, in as few requests as possible."""
    by_store: dict[Store, list[str]] = {}
    for uri in sorted(set(uris)):
        by_store.setdefault(_store(uri), []).append(uri)
    return {info.uri: info for store, part in by_store.items() for info in store.describe(part)}


def check_access(uri: str) -> None:
    """Fail at once, not after a patient wait, on a wrong endpoint, bucket or credentials."""
    _store(uri).check_access(uri)


_LOCAL = LocalStore()


def _store(uri: str) -> Store:
    return _s3() if is_s3(uri) else _LOCAL


@cache
def _s3() -> Store:
    from genre_ray.storage.s3 import S3Store  # boto3 is slow to import

    return S3Store()
