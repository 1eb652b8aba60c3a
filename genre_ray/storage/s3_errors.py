"""boto's errors as the store's. Their own text can quote keys, so it is dropped."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions

from genre_ray.errors import ArchivedError, GenreRayError, StorageUnavailableError

_DROPPED = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)
_PASSING_CODES = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "BadDigest"}
_CREDENTIAL_CODES = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
_GIVE_CREDENTIALS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


class UnsupportedError(GenreRayError):
    """This server lacks that part of S3."""


@contextmanager
def translated(uri: str, *, is_anonymous: bool = False) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response["Error"].get("Code", "")
        status = error.response["ResponseMetadata"].get("HTTPStatusCode", 500)
        raise _meaning(uri, code, status, is_anonymous) from None
    except _DROPPED as error:
        name = type(error).__name__
        raise StorageUnavailableError(f"S3 did not answer for {uri} ({name})") from None
    except exceptions.PartialCredentialsError:
        raise GenreRayError(f"the S3 credentials are incomplete: {_GIVE_CREDENTIALS}") from None
    except exceptions.ParamValidationError:
        raise GenreRayError(f"{uri} is not a valid S3 address") from None
    except exceptions.BotoCoreError as error:
        raise GenreRayError(f"the AWS settings do not work ({type(error).__name__})") from None


def _meaning(uri: str, code: str, status: int, is_anonymous: bool) -> Exception:
    answer = f"S3 answered {status} {code} for {uri}"
    if status == 501:
        return UnsupportedError(answer)
    if status >= 500 or status == 429 or code in _PASSING_CODES:
        return StorageUnavailableError(answer)
    if code == "NoSuchBucket":
        return GenreRayError(f"the bucket of {uri} does not exist")
    if code in _CREDENTIAL_CODES:
        return GenreRayError(f"S3 refused the credentials for {uri} ({code})")
    if code == "InvalidObjectState":
        return ArchivedError(errno.EACCES, "it is in cold storage: restore it first", uri)
    if status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object", uri)
    if status in (401, 403):
        refusal = f"S3 refused these credentials ({code})"
        if is_anonymous:
            refusal = f"S3 wants credentials, and there are none: {_GIVE_CREDENTIALS}"
        return PermissionError(errno.EACCES, refusal, uri)
    if status == 412:
        return FileExistsError(uri)
    if status == 416:  # a range past the end, as any range of an empty object is
        return EOFError(uri)
    return GenreRayError(answer)
