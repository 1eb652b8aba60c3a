"""Any SOURCE, as a catalogue."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pyarrow as pa

from genre_ray import progress, storage
from genre_ray.corpus import (
    catalog,
    cells,
    columns,
    file_kinds,
    folders,
    genres,
    gtzan,
    listing,
    playlists,
    split_lists,
    summary,
    tags,
)
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.grids import UnknownSourceError
from genre_ray.corpus.settings import Cataloguing
from genre_ray.errors import GenreRayError, StorageUnavailableError
from genre_ray.storage.base import with_retries
from genre_ray.wording import some

_XML = (".xml", ".xspf", ".nml", ".xml.gz")


def read_catalog(
    source: storage.Uri, settings: Cataloguing | None = None, *, needs_labels: bool = True
) -> pa.Table:
    """The tracks of an audio file, a folder, a table, a playlist, or `jamendo:TAG,TAG`.

    Says what it understood. Without `needs_labels`, folders that could be read in several ways
    give no labels instead of an error.
    """
    settings = settings or Cataloguing()
    name = os.fspath(source)
    table = _tracks(name, settings, needs_labels=needs_labels and not settings.genre_from_tags)
    if len(table) != 1:
        table = catalog.distinct(table, name).slice(0, settings.limit)
    if settings.label_level and table["genre"].null_count == len(table):
        table = _labelled_by_path(table, name, settings.audio_root, settings.label_level)
    table = _completed(table, name, settings)
    if len(table) == 1 and not needs_labels:
        return table  # the steps below would import pandas, which doubles the wait for one song
    table, respellings = catalog.merge_spellings(table)
    if needs_labels:
        summary.say_contents(table, name, respellings)
    return table


def read_catalogs(sources: Sequence[storage.Uri], settings: Cataloguing | None = None) -> pa.Table:
    """Several sources as one, labelled or not. Each id then starts with its source, as given."""
    if len(sources) == 1:
        return read_catalog(sources[0], settings, needs_labels=False)
    parts, refusals = [], {}
    for source in [os.fspath(uri) for uri in sources]:
        try:
            table = read_catalog(source, settings, needs_labels=False)
        except UnknownSourceError as error:  # `album/*` names the cover too
            refusals[source] = error
            continue
        is_file = table["location"][0].as_py() == storage.absolute(source)
        ids = [source if is_file else posixpath.join(source, id) for id in table["id"].to_pylist()]
        parts.append(columns.put(table, "id", pa.array(ids)))
    if not parts:
        raise next(iter(refusals.values()), GenreRayError("no source was given"))
    if refusals:
        progress.say(f"Passed over, as neither audio nor a list of tracks: {some(refusals)}")
    table = pa.concat_tables(parts, promote_options="default").combine_chunks()
    return catalog.merge_spellings(catalog.distinct(table, "the list of sources"))[0]


def _tracks(source: str, settings: Cataloguing, *, needs_labels: bool) -> pa.Table:
    if source.startswith("jamendo:"):
        from genre_ray.corpus import jamendo, web  # requests is slow to import

        wanted = source.removeprefix(jamendo.PREFIX).replace(",", " ").split()
        client = web.Client(settings.requests_per_second)
        return _first(jamendo.read_api(wanted, client, settings.jamendo_url), settings.limit)

    uri = storage.absolute(source)
    folders.check_name(uri)
    storage.check_access(uri)
    root = settings.audio_root and storage.absolute(settings.audio_root)
    if not storage.is_file(uri):
        return folders.read_folder(uri, settings.label_level, needs_labels=needs_labels)
    if uri.lower().endswith(_XML):
        if not uri.lower().endswith(".gz") and playlists.xml_root(uri) != "JamendoData":
            found = cells.from_records(uri, playlists.library_tracks(uri))
            return listing.to_tracks(found, uri, root, settings.limit)
        from genre_ray.corpus import jamendo

        rows = jamendo.read_dump(uri, root or posixpath.dirname(uri), settings.jamendo_url)
        return _first(rows, settings.limit)
    kind = file_kinds.ending(uri)
    if kind in cells.READABLE:
        return listing.read_listing(uri, root, settings.limit)
    if kind in file_kinds.AUDIO or (kind not in file_kinds.NOT_AUDIO and _decodes(uri)):
        return catalog.of_file(posixpath.basename(uri), uri)
    try:
        if kind not in file_kinds.NOT_AUDIO:  # such as `tracks.tab` or `train.lst`
            return listing.read_listing(uri, root, settings.limit)
    except UnknownSourceError:
        pass
    raise UnknownSourceError(
        f"{source} is not audio, nor a table or playlist that can be read: unpack it if it is an"
        " archive, or export CSV or M3U"
    )


def _first(rows: Iterable[Row], limit: int | None) -> pa.Table:
    return catalog.from_rows(list(islice(rows, limit or catalog.MAX_TRACKS + 1)))


def _decodes(uri: str) -> bool:
    from genre_ray.corpus.audio import load_audio

    try:
        load_audio(uri, duration=1)
    except StorageUnavailableError:
        raise
    except GenreRayError:
        return False
    return True


def _labelled_by_path(table: pa.Table, source: str, audio_root: str | None, level: int) -> pa.Table:
    """For a list without labels: folders count from where its paths start."""
    uri = storage.absolute(source)
    if not storage.is_file(uri):
        return table
    root = storage.join(storage.absolute(audio_root or posixpath.dirname(uri)), "")

    def label(location: str) -> str | None:
        names = location.removeprefix(root).split("/")[:-1]
        return names[level - 1] if location.startswith(root) and level <= len(names) else None

    return columns.put(table, "genre", columns.mapped(table["location"], label))


def _completed(table: pa.Table, name: str, settings: Cataloguing) -> pa.Table:
    """After the steps that options ask for. They work on rows, so the default skips them."""
    reads_tags = settings.tags or settings.genre_from_tags
    selects = settings.genre_map or settings.select == "paper"
    if not (
        reads_tags or selects or settings.gtzan_index or settings.split_lists or settings.fetch
    ):
        return table
    rows = table.to_pylist()
    if reads_tags:
        _add_file_tags(rows, label=settings.genre_from_tags)
    if settings.gtzan_index:
        gtzan.add_artists(rows, storage.absolute(settings.gtzan_index))
    if settings.split_lists:
        split_lists.add_split(rows, [storage.absolute(uri) for uri in settings.split_lists])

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
    return catalog.from_rows(rows)


def _add_file_tags(rows: list[Row], *, label: bool) -> None:
    from genre_ray.corpus.metadata import read_metadata

    genre_cells = []
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda row: with_retries(lambda: read_metadata(row["location"])), rows)
        for done, (row, known) in enumerate(zip(rows, found, strict=True), start=1):
            genre_cells.append(known.pop("genre", None))
            row.update({name: row.get(name) or value for name, value in known.items()})
            progress.advance("Reading tags", done, len(rows))
    if label:
        lists = tags.split_cells(pa.array(genre_cells, pa.string())).to_pylist()
        for row, names in zip(rows, lists, strict=True):
            row.update(genre=tags.sole(names), tags=names)


def _fetch(rows: list[Row], folder: str, settings: Cataloguing) -> list[Row]:
    from genre_ray.corpus import downloads, jamendo, web

    api = settings.jamendo_url + "/"
    needs_key = any((row.get("url") or "").startswith(api) for row in rows)
    keys = {api: {"client_id": jamendo.client_id()}} if needs_key else {}
    return downloads.fetch(rows, folder, web.Client(settings.requests_per_second), keys)
