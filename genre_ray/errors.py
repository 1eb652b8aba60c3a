"""The errors that a user can act on. The command line prints each as one line."""


class GenreRayError(Exception):
    """A mistake in the input or the set-up. The message names the cause and the next step."""


class StorageUnavailableError(GenreRayError):
    """A passing fault of the object store or the network. It says nothing about the file."""


class ArchivedError(PermissionError):
    """An object is in cold storage, and must be restored before it can be read."""


class BadTrackError(GenreRayError):
    """One track cannot be used. `cause` is one of the outcomes in docs/features.md."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"
