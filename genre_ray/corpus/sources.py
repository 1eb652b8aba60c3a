"""Any SOURCE, as a catalogue."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pyarrow as pa

from genre_ray import progress, storage
from genre_ray.corpus import catalog, folders, genres, gtzan, listing, tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.metadata import read_metadata
from genre_ray.corpus.settings import Cataloguing
from genre_ray.errors import GenreRayError
from genre_ray.storage.base import patiently


def read_catalog(source: storage.Uri, settings: Cataloguing | None = None) -> pa.Table:
    """The tracks of an audio file, a folder, a table, a Jamendo dump or `jamendo:TAG,TAG`."""
    settings = settings or Cataloguing()
    name = os.fspath(source)
    rows = catalog.collect(islice(_rows(name, settings), settings.limit), name)
    if settings.tags or settings.genre_from_tags:
        _add_file_tags(rows, label=settings.genre_from_tags)
    if settings.gtzan_index:
        gtzan.add_artists(rows, storage.absolute(settings.gtzan_index))
    if settings.split_lists:
        gtzan.add_split(rows, [storage.absolute(uri) for uri in settings.split_lists])

    mapping = genres.GTZAN
    if settings.genre_map not in (None, "gtzan"):
        mapping = genres.read_genre_map(storage.absolute(str(settings.genre_map)))
    if settings.select == "paper":
        rows = genres.select_as_in_paper(rows, mapping, quota=settings.quota, seed=settings.seed)
    elif settings.genre_map:
        genres.apply_genre_map(rows, mapping)

    if settings.fetch:
        rows = _fetch(rows, storage.absolute(settings.fetch), settings)
    if not rows:
        raise GenreRayError(f"no track of {name} is left after selecting and downloading")
    return catalog.to_table(rows)


def read_catalogs(sources: Sequence[storage.Uri]) -> pa.Table:
    """Several sources as one. Each row's id then starts with its source, as it was given."""
    if len(sources) == 1:
        return read_catalog(sources[0])
    rows = []
    for source in [os.fspath(uri) for uri in sources]:
        for row in _rows(source, Cataloguing()):
            whole_file = row["location"] == storage.absolute(source)
            rows.append(row | {"id": source if whole_file else posixpath.join(source, row["id"])})
    return catalog.to_table(catalog.collect(rows, "the list of sources"))


def _rows(source: str, settings: Cataloguing) -> Iterable[Row]:
    if source.startswith("jamendo:"):
        from genre_ray.corpus import jamendo, web  # requests is slow to import

        tags = source.removeprefix(jamendo.PREFIX).replace(",", " ").split()
        client = web.Client(settings.requests_per_second)
        return jamendo.read_api(tags, client, settings.jamendo_url)

    uri = storage.absolute(source)
    storage.check_access(uri)
    root = settings.audio_root and storage.absolute(settings.audio_root)
    if not storage.is_file(uri):
        return folders.read_folder(uri)
    if uri.lower().endswith((".xml", ".xml.gz")):
        from genre_ray.corpus import jamendo

        return jamendo.read_dump(uri, root or posixpath.dirname(uri), settings.jamendo_url)
    if tables.suffix(uri) in (".xls", ".xlsx", ".ods"):
        raise GenreRayError(f"{source} is a spreadsheet: save it as 'CSV UTF-8'")
    if tables.suffix(uri) in tables.READABLE:
        rows = listing.read_listing(uri, root)
        return _prefer_present_copies(list(rows)) if root else rows
    return [{"id": posixpath.basename(uri), "location": uri}]


def _prefer_present_copies(rows: list[Row]) -> list[Row]:
    """MTG-Jamendo's tables say `241.mp3` where its smaller download has `241.low.mp3`."""
    smaller = {row["location"]: row["location"].removesuffix(".mp3") + ".low.mp3" for row in rows}
    present = storage.describe([*smaller, *smaller.values()])
    for row in rows:
        if row["location"] not in present and smaller[row["location"]] in present:
            row["location"] = smaller[row["location"]]
    return rows


def _add_file_tags(rows: list[Row], *, label: bool) -> None:
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda row: patiently(lambda: read_metadata(row["location"])), rows)
        for done, (row, tags) in enumerate(zip(rows, found, strict=True), start=1):
            names = listing.split_list(tags.pop("genre", ""))
            row.update({name: row.get(name) or value for name, value in tags.items()})
            if label:
                row.update(genre=genres.sole(names), tags=names)
            progress.advance("Reading tags", done, len(rows))


def _fetch(rows: list[Row], folder: str, settings: Cataloguing) -> list[Row]:
    from genre_ray.corpus import jamendo, web

    api = settings.jamendo_url + "/"
    needs_key = any(row.get("url", "").startswith(api) for row in rows)
    keys = {api: {"client_id": jamendo.client_id()}} if needs_key else {}
    return web.fetch(rows, folder, web.Client(settings.requests_per_second), keys)
