"""Files on a local or mounted disk."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from genre_ray.errors import GenreRayError
from genre_ray.storage.base import FileInfo, OnSkip, is_hidden

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_FAULTS = {errno.EIO, errno.ENOMEM, errno.ESTALE}  # which do not mean that a file is absent


class LocalStore:
    def open(self, uri: str, ahead: int) -> BinaryIO:
        return open(uri, "rb")

    def read(self, uri: str) -> bytes:
        return Path(uri).read_bytes()

    def write(self, uri: str, content: bytes, *, replace: bool) -> None:
        try:
            self._write(Path(uri), content, replace=replace)
        except OSError as error:  # which names the draft, or no file at all
            if error.errno in _NO_ROOM:
                raise GenreRayError(
                    f"could not write {uri} ({error.strerror}): free some space, and run the same"
                    " command again"
                ) from None
            raise OSError(error.errno, error.strerror, uri) from None

    def _write(self, path: Path, content: bytes, *, replace: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if replace:
                draft.replace(path)
            else:
                try:
                    os.link(draft, path)
                except OSError:  # it exists, or the disk has no links, as exFAT has none
                    if not path.exists():
                        draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, uri: str) -> None:
        Path(uri).unlink(missing_ok=True)

    def delete_folder(self, uri: str) -> None:
        shutil.rmtree(uri)
        with suppress(OSError):
            Path(uri).parent.rmdir()

    def is_file(self, uri: str) -> bool:
        return os.path.isfile(uri)

    def walk(
        self, uri: str, on_skip: OnSkip | None, ancestors: frozenset[str] = frozenset()
    ) -> Iterator[FileInfo]:
        real = os.path.realpath(uri)
        if real in ancestors or not os.path.isdir(uri):  # a link may point back up
            return
        skip = on_skip or (lambda path, reason: None)
        for name in sorted(os.listdir(uri)):
            path = os.path.join(uri, name)
            if is_hidden(name):
                skip(path, "hidden")
            elif os.path.isdir(path):
                try:
                    yield from self.walk(path, on_skip, ancestors | {real})
                except OSError:
                    if not on_skip:
                        raise
                    on_skip(path, "unreadable")
            elif found := list(self.describe([path])):
                yield from found
            else:
                skip(path, "dead link" if os.path.islink(path) else "unreadable")

    def describe(self, sorted_uris: list[str]) -> Iterator[FileInfo]:
        for uri in sorted_uris:
            try:
                found = os.stat(uri)
            except ValueError:  # a name that no file can have
                continue
            except OSError as error:
                if error.errno in _FAULTS:
                    raise
            else:
                if stat.S_ISREG(found.st_mode):
                    yield FileInfo(uri, found.st_size, str(found.st_mtime_ns), found.st_mtime)

    def check_access(self, uri: str) -> None:
        nearest = next(parent for parent in Path(uri).parents if parent.exists())
        if not nearest.is_dir():
            raise GenreRayError(f"{uri} cannot exist, because {nearest} is a file")
