"""Objects in S3, or behind any endpoint that the usual AWS variables name."""

import errno
import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, groupby
from typing import Any, BinaryIO

import boto3
from botocore import exceptions
from botocore.config import Config

from genre_ray.errors import GenreRayError, StorageUnavailableError
from genre_ray.storage.base import FileInfo, OnSkip, is_hidden, with_retries
from genre_ray.storage.ranges import RangeReader

_LOOKUPS_PER_PAGE = 10  # single files that can be asked for in the time of one page
_DROPPED = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)
_PASSING_CODES = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted"}
_CREDENTIAL_CODES = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}


class S3Store:
    def __init__(self) -> None:
        config = Config(
            connect_timeout=5,
            read_timeout=15,
            retries={"mode": "standard", "total_max_attempts": 2},
            max_pool_connections=32,
        )
        with _translated("S3"):
            self._client = boto3.session.Session().client("s3", config=config)

    def open(self, uri: str, ahead: int) -> BinaryIO:
        return io.BufferedReader(RangeReader(partial(self._range, uri), ahead))

    def _range(self, uri: str, start: int, count: int) -> tuple[bytes, int]:
        with suppress(EOFError), _translated(uri):
            span = f"bytes={start}-{start + count - 1}"
            reply = self._client.get_object(**_address(uri), Range=span)
            content = reply["Body"].read()
            return content, int(reply["ContentRange"].rpartition("/")[2]) if content else start
        return b"", start

    def read(self, uri: str) -> bytes:
        with _translated(uri):
            return self._client.get_object(**_address(uri))["Body"].read()

    def write(self, uri: str, content: bytes, *, replace: bool) -> None:
        condition = {} if replace else {"IfNoneMatch": "*"}
        with suppress(FileExistsError), _translated(uri):
            self._client.put_object(**_address(uri), Body=content, **condition)

    def delete(self, uri: str) -> None:
        with _translated(uri):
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
        """List while that is cheaper than asking for each file that is still sought.

        Nothing relies on the order of a listing: not every S3 server sorts as AWS does.
        """
        sought, prefix = set(uris), os.path.commonprefix(uris)  # noqa: RUF071
        self.check_access(prefix)
        for number, files in enumerate(self._pages(prefix), start=1):
            yield from (file for file in files if file.uri in sought)
            sought.difference_update(file.uri for file in files)
            if len(sought) <= number * _LOOKUPS_PER_PAGE:
                with ThreadPoolExecutor(16) as pool:
                    found = pool.map(lambda uri: with_retries(lambda: self._look_up(uri)), sought)
                    yield from filter(None, found)
                return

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
        return next((file for file in self._page(uri, MaxKeys=1)[0] if file.uri == uri), None)

    def check_access(self, uri: str) -> None:
        try:
            self._page(uri, MaxKeys=1)
        except StorageUnavailableError as error:
            raise GenreRayError(f"{error}; check the network and AWS_ENDPOINT_URL") from None

    def _page(self, prefix: str, **options: Any) -> tuple[list[FileInfo], str | None]:
        bucket, key = _address(prefix).values()
        with _translated(prefix):
            reply = self._client.list_objects_v2(Bucket=bucket, Prefix=key, **options)
        files = [
            FileInfo(f"s3://{bucket}/{entry['Key']}", entry["Size"], entry["ETag"].strip('"'))
            for entry in reply.get("Contents", [])
        ]
        return files, reply.get("NextContinuationToken")


def _address(uri: str) -> dict[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _translated(uri: str) -> Iterator[None]:
    """Turn boto's errors into the store's. Their own text can quote keys, so it is dropped."""
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response["Error"].get("Code", "")
        status = error.response["ResponseMetadata"].get("HTTPStatusCode", 500)
        raise _meaning(uri, code, status) from None
    except _DROPPED as error:
        name = type(error).__name__
        raise StorageUnavailableError(f"S3 did not answer for {uri} ({name})") from None
    except exceptions.NoCredentialsError, exceptions.PartialCredentialsError:
        raise GenreRayError(
            f"no S3 credentials for {uri}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ) from None
    except exceptions.ParamValidationError:
        raise GenreRayError(f"{uri} is not a valid S3 address") from None
    except exceptions.BotoCoreError as error:
        raise GenreRayError(f"the AWS settings do not work ({type(error).__name__})") from None


def _meaning(uri: str, code: str, status: int) -> Exception:
    if status >= 500 or status == 429 or code in _PASSING_CODES:
        return StorageUnavailableError(f"S3 answered {status} {code} for {uri}")
    if code == "NoSuchBucket":
        return GenreRayError(f"the bucket of {uri} does not exist")
    if code in _CREDENTIAL_CODES:
        return GenreRayError(f"S3 refused the credentials for {uri} ({code})")
    if status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object", uri)
    if status == 403:
        return PermissionError(errno.EACCES, f"S3 refused these credentials ({code})", uri)
    if status == 412:
        return FileExistsError(uri)
    if status == 416:  # a range past the end, as any range of an empty object is
        return EOFError(uri)
    return GenreRayError(f"S3 answered {status} {code} for {uri}")
