"""Objects in S3, or behind any endpoint that the usual AWS variables name."""

import base64
import hashlib
import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import chain, groupby
from typing import Any, BinaryIO

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED
from botocore.config import Config

from genre_ray.errors import GenreRayError, StorageUnavailableError
from genre_ray.storage.base import FileInfo, OnSkip, is_hidden, with_retries
from genre_ray.storage.ranges import RangeReader
from genre_ray.storage.s3_errors import UnsupportedError, translated

_LOOKUPS_PER_PAGE = 10  # single files that can be asked for in the time of one page
_PART_BYTES = 1 << 26  # one request can carry 5 GB at most


class S3Store:
    def __init__(self) -> None:
        with translated("S3"):
            # boto3 reads only AWS_DEFAULT_REGION. AWS's other tools prefer this one.
            session = boto3.session.Session(region_name=os.environ.get("AWS_REGION") or None)
            self._is_anonymous = session.get_credentials() is None
            config = Config(
                connect_timeout=5,
                read_timeout=15,
                retries={"mode": "standard", "total_max_attempts": 2},
                max_pool_connections=32,
                signature_version=UNSIGNED if self._is_anonymous else None,
                request_checksum_calculation="when_required",  # Google's refuses the default, CRC32
            )
            self._client = session.client("s3", config=config)

    def open(self, uri: str, ahead: int) -> BinaryIO:
        return io.BufferedReader(RangeReader(partial(self._range, uri), ahead))

    def _range(self, uri: str, start: int, count: int) -> tuple[bytes, int]:
        with suppress(EOFError), self._translated(uri):
            span = f"bytes={start}-{start + count - 1}"
            reply = self._client.get_object(**_address(uri), Range=span)
            content = reply["Body"].read()
            return content, int(reply["ContentRange"].rpartition("/")[2]) if content else start
        return b"", start

    def read(self, uri: str) -> bytes:
        with self._translated(uri):
            return self._client.get_object(**_address(uri))["Body"].read()

    def write(self, uri: str, content: bytes, *, replace: bool) -> None:
        try:
            with suppress(FileExistsError):
                self._put(uri, content, **({} if replace else {"IfNoneMatch": "*"}))
        except UnsupportedError:  # then writers that race can each believe that they won
            if replace or not self.is_file(uri):
                self._put(uri, content)

    def _put(self, uri: str, content: bytes, **condition: str) -> None:
        with self._translated(uri):
            if len(content) > _PART_BYTES and not condition:
                parts = TransferConfig(_PART_BYTES, 4, _PART_BYTES)
                self._client.upload_fileobj(io.BytesIO(content), **_address(uri), Config=parts)
            else:
                digest = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest())
                self._client.put_object(
                    **_address(uri), Body=content, ContentMD5=digest.decode(), **condition
                )

    def delete(self, uri: str) -> None:
        with self._translated(uri):
            self._client.delete_object(**_address(uri))

    def delete_folder(self, uri: str) -> None:
        while files := self._page(uri + "/")[0]:
            for file in files:
                self.delete(file.uri)

    def is_file(self, uri: str) -> bool:
        return self._look_up(uri) is not None

    def walk(self, uri: str, on_skip: OnSkip | None) -> Iterator[FileInfo]:
        folder = uri.rstrip("/") + "/"
        told = set()
        for file in chain.from_iterable(self._pages(folder)):
            names = file.uri.removeprefix(folder).split("/")
            depth = next((depth for depth, name in enumerate(names, 1) if is_hidden(name)), 0)
            if not depth and names[-1]:
                yield file
            elif depth and on_skip and (hidden := folder + "/".join(names[:depth])) not in told:
                told.add(hidden)
                on_skip(hidden, "hidden")

    def describe(self, sorted_uris: list[str]) -> Iterator[FileInfo]:
        for _, group in groupby(sorted_uris, lambda uri: _address(uri)["Bucket"]):
            yield from self._describe_in_bucket(list(group))

    def _describe_in_bucket(self, uris: list[str]) -> Iterator[FileInfo]:
        self.check_access(uris[0])
        found, rest = self._listed(uris)
        yield from found
        with ThreadPoolExecutor(16) as pool:
            each = pool.map(lambda uri: with_retries(lambda: self._look_up(uri)), rest)
            yield from filter(None, each)

    def _listed(self, uris: list[str]) -> tuple[list[FileInfo], set[str]]:
        """Those that a listing finds while it is the cheaper way, and those still to ask for.

        Nothing relies on the order of a listing: not every S3 server sorts as AWS does.
        """
        found, sought = list[FileInfo](), set(uris)
        if len(sought) <= _LOOKUPS_PER_PAGE:
            return found, sought
        prefix = os.path.commonprefix(uris)  # noqa: RUF071
        try:
            for number, files in enumerate(self._pages(prefix), start=1):
                found += [file for file in files if file.uri in sought]
                sought.difference_update(file.uri for file in files)
                if len(sought) <= number * _LOOKUPS_PER_PAGE:
                    return found, sought
        except PermissionError:  # a policy may allow only folders further down
            by_folder = groupby(uris, lambda uri: uri.removeprefix(prefix).partition("/")[0])
            if len(folders := [list(own) for _, own in by_folder]) == 1:
                return found, sought
            listed, left = zip(*map(self._listed, folders), strict=True)
            return list(chain(*listed)), set(chain(*left))
        return found, set()

    def _pages(self, prefix: str) -> Iterator[list[FileInfo]]:
        position: dict[str, str] = {}
        while True:
            files, token = with_retries(lambda: self._page(prefix, **position))
            yield files
            if not token:
                return
            position["ContinuationToken"] = token

    def _look_up(self, uri: str) -> FileInfo | None:
        # A listing, unlike HEAD, says why it is refused, and is never answered for a folder.
        try:
            return next((file for file in self._page(uri, MaxKeys=1)[0] if file.uri == uri), None)
        except PermissionError:
            if not _address(uri)["Key"]:
                raise
        with suppress(PermissionError, FileNotFoundError), self._translated(uri):
            reply = self._client.head_object(**_address(uri))
            return _info(uri, reply["ContentLength"], reply)
        self._page(uri + "/", MaxKeys=1)  # a policy for `audio/` does not cover `audio`
        return None

    def check_access(self, uri: str) -> None:
        try:
            self._look_up(uri)
        except StorageUnavailableError as error:
            raise GenreRayError(f"{error}; check the network and AWS_ENDPOINT_URL") from None

    def _translated(self, uri: str) -> AbstractContextManager[None]:
        return translated(uri, is_anonymous=self._is_anonymous)

    def _page(self, prefix: str, **options: Any) -> tuple[list[FileInfo], str | None]:
        bucket, key = _address(prefix).values()
        with self._translated(prefix):
            reply = self._client.list_objects_v2(Bucket=bucket, Prefix=key, **options)
        files = [
            _info(f"s3://{bucket}/{entry['Key']}", entry["Size"], entry)
            for entry in reply.get("Contents", [])
        ]
        return files, reply.get("NextContinuationToken")


def _address(uri: str) -> dict[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _info(uri: str, size: int, entry: dict[str, Any]) -> FileInfo:
    return FileInfo(uri, size, entry["ETag"].strip('"'), entry["LastModified"].timestamp())
