"""Downloading a catalogue's tracks into a folder that other catalogues may share.

A track is saved as `ID.mp3`, and a hidden record says which URL owns that name. Another URL with
the same id is saved as `ID.HASH.mp3`.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import quote, urlsplit

from genre_ray import progress, storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.web import Client, RefusedError, UnansweredError
from genre_ray.fingerprints import fingerprint
from genre_ray.wording import counted

_RECORDS = ".genre-ray-urls"
_COMPARED_BYTES = 1 << 18
_LONGEST_NAME = 200
_OUTAGE_TRACKS = 3  # so many unanswered in a row, and the fault is not one track's
_PAGE = re.compile(rb"(?i)\s*(\{\s*\"|<!doctype|<html|<\?xml|\Z)")


def fetch(
    rows: list[Row], folder: str, client: Client, keys: dict[str, dict[str, str]]
) -> list[Row]:
    """Download what `folder` lacks, and return the rows whose audio is at hand.

    `keys` gives query parameters for the URLs under a prefix; they are sent and never stored.
    """
    downloads = _Downloads(folder, client)
    kept, failures, unanswered = [], [], 0
    for done, row in enumerate(rows, start=1):
        try:
            if url := row.get("url"):
                key = next((key for prefix, key in keys.items() if url.startswith(prefix)), None)
                row["location"] = downloads.location(row["id"], url, key)
            kept.append(row)
            unanswered = 0
        except (RefusedError, UnansweredError) as error:
            unanswered = unanswered + 1 if isinstance(error, UnansweredError) else 0
            if unanswered == _OUTAGE_TRACKS:
                raise
            failures.append(f"{row['id']}: {error}")
        progress.advance("Downloading", done, len(rows))
    if failures:
        progress.say(
            f"Left out {counted(len(failures), 'track')} that could not be had, such as"
            f" {failures[0]}. A rerun tries again."
        )
    return kept


class _Downloads:
    def __init__(self, folder: str, client: Client) -> None:
        storage.check_access(folder)
        self._folder, self._client = folder, client
        self._present = {file.uri for file in storage.walk(folder)}
        records = [file.uri for file in storage.walk(storage.join(folder, _RECORDS))]
        with ThreadPoolExecutor(16) as pool:
            self._owners = dict(zip(records, pool.map(storage.read, records), strict=True))

    def location(self, track: str, url: str, key: dict[str, str] | None) -> str:
        """Where the URL's audio lies, once it does."""
        mark = fingerprint(url)
        # Ids come from outside, so they must not be able to name another folder.
        stem = quote(track, safe="").replace(".", "%2E")
        stem = stem if len(stem) <= _LONGEST_NAME else fingerprint(track)
        ending = tables.suffix(urlsplit(url).path) or ".mp3"
        plain = storage.join(self._folder, stem + ending)
        marked = storage.join(self._folder, f"{stem}.{mark}{ending}")
        record = storage.join(self._folder, _RECORDS, stem + ending + ".url")
        if marked in self._present:
            return marked

        content = None
        if record not in self._owners:
            is_free = plain not in self._present
            if is_free:
                content = self._download(url, key)
            else:
                is_free, content = self._compare(storage.read(plain), url, key)
            if is_free:
                storage.write_if_absent(record, mark.encode())
                self._owners[record] = storage.read(record)
        location = plain if self._owners.get(record) == mark.encode() else marked
        if location not in self._present:
            storage.write(location, content or self._download(url, key))
            self._present.add(location)
        return location

    def _download(self, url: str, key: dict[str, str] | None) -> bytes:
        content = self._client.download(url, key).body
        if _PAGE.match(content):  # errors arrive inside HTTP 200
            raise RefusedError(f"{urlsplit(url).hostname} answered with a message, not audio")
        return content

    def _compare(
        self, stored: bytes, url: str, key: dict[str, str] | None
    ) -> tuple[bool, bytes | None]:
        """Whether a file with no record is the URL's, and the URL's audio if all of it came.

        The same size and the same middle settle it, unless the middle is silence.
        """
        start = max(0, (len(stored) - _COMPARED_BYTES) // 2)
        middle = stored[start : start + _COMPARED_BYTES]
        if len(set(middle)) > 16:
            with suppress(RefusedError):  # as a shorter file refuses the range
                reply = self._client.download(url, key, range(start, start + len(middle)))
                if reply.file_size is not None:
                    return reply == (middle, len(stored)), None
                if not _PAGE.match(reply.body):
                    return reply.body == stored, reply.body
        content = self._download(url, key)
        return content == stored, content
