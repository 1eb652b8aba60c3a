"""Catalogue tables: a user's own, ours, and those of published sets."""

import posixpath
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import progress
from genre_ray.corpus import catalog, columns, file_kinds, locations, published, tags
from genre_ray.corpus.cells import read_cells
from genre_ray.corpus.grids import LINE, TOTAL, Header
from genre_ray.corpus.split_names import SPLIT_NAMES, parts_named
from genre_ray.errors import GenreRayError
from genre_ray.wording import counted, some, tally

NO_VALUE = frozenset({"n/a", "#n/a", "-", "?", "na", "nan", "null", "none"})

_LOCATION_NAMES = """location path file file_path filepath filename file_name uri audio audio_path
    audio_file audio_filepath audio_filename full_path track_path mp3_path wav_path fname url
    """.split()  # noqa: SIM905
_FOLDER_NAMES = ("path", "folder", "directory", "dir", "folder_path")
ALIASES = {
    **dict.fromkeys(["label", "class", "genres", "genre_top"], "genre"),
    "track_id": "id",
    "artist_name": "artist",
    "artist_id": "artist",
    "album_name": "album",
    "album_id": "album",
    "license": "licence",
    "start": "offset",
}
HEADER = Header(
    required=["path", "file", *_LOCATION_NAMES, *published.FMA_HEADER],
    known={*catalog.SCHEMA.names, *ALIASES, "split"},
)


def read_listing(uri: str, audio_root: str | None = None, limit: int | None = None) -> pa.Table:
    """A table's tracks. Paths are relative to `audio_root`, or else to the table."""
    return to_tracks(read_cells(uri, HEADER, any_length=bool(limit)), uri, audio_root, limit)


def read_paths(uri: str) -> list[tuple[str, list[str]]]:
    """A table's paths, as it gives them, each with its tags."""
    cells = _renamed(
        published.recast(read_cells(uri, HEADER), uri, None), uri, posixpath.dirname(uri)
    )
    paths = locations.as_paths(columns.get(cells, "location")).to_pylist()
    lists = tags.split_cells(columns.get(cells, "tags")).to_pylist()
    return [
        (path, [tags.tag(*tags.family_and_name(tag)) for tag in own if tag.lower() not in NO_VALUE])
        for path, own in zip(paths, lists, strict=True)
        if path is not None
    ]


def relative_to(catalog: pa.Table, uri: str) -> pa.Table:
    """As saved at `uri`: paths below its folder are relative, so that the folder can move."""
    folder = posixpath.join(posixpath.dirname(uri), "")
    paths = catalog["location"]
    relative = pc.utf8_slice_codeunits(paths, len(folder))
    paths = pc.if_else(pc.starts_with(paths, folder), relative, paths)
    return columns.put(catalog, "location", paths)


def to_tracks(cells: pa.Table, uri: str, audio_root: str | None, limit: int | None) -> pa.Table:
    root = audio_root or posixpath.dirname(uri)
    is_ours = set(cells.column_names) >= set(catalog.SCHEMA.names)
    cells = _renamed(published.recast(cells, uri, audio_root), uri, root)
    for name in ("location", "genre"):  # two stray quotes make one cell of the rows between them
        row = columns.first_true(pc.match_substring(columns.get(cells, name), "\n"))
        if row is not None:
            raise _fault(uri, cells, row, f"check its quotes (its {name} has several lines)")
    cells = columns.put(cells, "location", locations.as_paths(columns.get(cells, "location")))
    cells = _with_files(cells, uri, root).slice(0, limit)
    if not len(cells):
        raise GenreRayError(f"{uri} has no tracks: no row gives the path of a file")
    tracks = _with_excerpts(_without_placeholders(cells, uri, is_ours), uri)

    paths, labels = columns.get(tracks, "location"), columns.get(tracks, "genre")
    if (ids := columns.get(tracks, "id")).null_count:
        excerpts = columns.mapped(tracks["offset"], lambda offset: f"@{offset:.10g}").fill_null("")
        tracks = columns.put(tracks, "id", pc.coalesce(ids, columns.joined(paths, excerpts)))
    found = locations.find_files(paths, labels, root, is_root_given=bool(audio_root))
    urls = pc.if_else(locations.is_url(found), found, columns.get(tracks, "url"))
    tracks = columns.put(columns.put(tracks, "location", found), "url", urls)
    return catalog.conform(_with_split(_with_labels(tracks, is_ours)).drop_columns(LINE))


def _fault(uri: str, cells: pa.Table, row: int, problem: str) -> GenreRayError:
    return GenreRayError(f"{uri}, line {cells[LINE][row]}: {problem}")


def _renamed(cells: pa.Table, uri: str, root: str) -> pa.Table:
    """An alias stands for its column unless the table has that column too."""
    names = cells.column_names
    offered = [name for name in _LOCATION_NAMES if name in names]
    if not offered:
        raise HEADER.not_in(uri)
    # `location` may be a town, and `path` only the folder.
    with_audio = (
        name for name in offered if name != "url" and file_kinds.mostly_audio(cells[name])
    )
    chosen = next(with_audio, offered[0])
    for name in _FOLDER_NAMES:
        if name in names and name != chosen and _holds_folders(cells[name], cells[chosen], root):
            folders = pc.utf8_rtrim(cells[name], "/\\")
            paths = pc.coalesce(columns.joined(folders, "/", cells[chosen]), cells[chosen])
            cells = columns.put(cells, chosen, paths).drop_columns(name)
            break
    renaming = {chosen: "location"}
    if chosen != "location" and "location" in names:
        renaming["location"] = "place"
    for alias, name in ALIASES.items():
        if alias in names and name not in (*names, *renaming.values()):
            renaming[alias] = name
    return cells.rename_columns(renaming)


def _holds_folders(column: columns.Column, files: columns.Column, root: str) -> bool:
    """As Mp3tag's `Path` does, for the bare names in its `Filename`."""
    names = columns.spread(files, 16)
    if file_kinds.mostly_audio(column) or pc.match_substring_regex(names, r"[/\\]").true_count:
        return False
    has_slashes = pc.match_substring_regex(columns.spread(column, 16), r"[/\\]").true_count
    return bool(has_slashes or locations.exist(locations.resolve(names, root)).false_count)


def _with_files(cells: pa.Table, uri: str, root: str) -> pa.Table:
    """Less the rows that name no file: streamed songs, totals and footnotes."""
    paths = columns.get(cells, "location")
    odd = columns.blanked(paths, pc.or_(file_kinds.names_audio(paths), locations.is_url(paths)))
    if not file_kinds.mostly_audio(paths):
        odd = columns.amended(
            odd, odd.is_valid(), lambda path: path if TOTAL.fullmatch(path) else None
        )
    is_link = pc.and_not(pc.match_substring(odd, "://"), pc.starts_with(odd, "s3://"))
    is_file = locations.exist(locations.resolve(columns.blanked(odd, is_link), root))
    has_none = pc.or_(paths.is_null(), pc.and_not(odd.is_valid(), is_file))
    if not has_none.true_count:
        return cells
    lines = some(map(str, cells[LINE].filter(has_none).to_pylist()))
    progress.say(
        f"Left out of {uri}: {counted(has_none.true_count, 'row')} without a file (line {lines})"
    )
    return cells.filter(pc.invert(has_none))


def _without_placeholders(cells: pa.Table, uri: str, is_ours: bool) -> pa.Table:
    """In a catalogue of ours an empty cell is empty, so "None" there is a name."""
    words = pa.array([word for word in NO_VALUE if not (is_ours and word.isalpha())])
    emptied: Counter[str] = Counter()
    for name in ("genre", "tags", "artist", "album", "offset", "duration", "split"):
        if name in cells.column_names:
            is_empty = pc.is_in(pc.utf8_lower(cells[name]), words)
            emptied.update(f"{name} {word!r}" for word in cells[name].filter(is_empty).to_pylist())
            cells = columns.put(cells, name, columns.blanked(cells[name], is_empty))
    if emptied:
        progress.say(f"Read as empty in {uri} ({tally(emptied, 6)})")
    return cells


def _with_excerpts(cells: pa.Table, uri: str) -> pa.Table:
    # On its own, a duration is the song's length and not an excerpt's.
    durations = columns.blanked(
        columns.get(cells, "duration"), columns.get(cells, "offset").is_null()
    )
    cells = columns.put(cells, "duration", durations)
    for name in ("offset", "duration"):
        cells = columns.put(cells, name, _seconds(cells, name, uri))
    if (row := columns.first_true(pc.equal(cells["duration"], 0))) is not None:
        raise _fault(uri, cells, row, "duration is 0")
    return cells


def _seconds(cells: pa.Table, name: str, uri: str) -> pa.Array:
    texts = columns.get(cells, name)
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), pa.float64())

    def as_plain(text: str) -> str:
        try:
            return repr(catalog.seconds(text))
        except ValueError as error:
            row = pc.index(texts, text).as_py()
            raise _fault(uri, cells, row, f"{name} is {text!r}: {error}") from None

    has_comma = pc.match_substring_regex(texts, r",\d\d?$").true_count
    row = columns.first_true(pc.match_substring_regex(texts, r"^[1-9]\d{0,2}\.\d{3}$"))
    if has_comma and row is not None:
        problem = "beside decimal commas, its point could be a thousands mark; write it without"
        raise _fault(uri, cells, row, f"{name} is {texts[row].as_py()!r}: {problem}")
    is_plain = pc.match_substring_regex(texts, r"^[0-9]{1,9}(\.[0-9]+)?$")
    return columns.amended(texts, pc.invert(is_plain), as_plain).cast(pa.float64())


def _with_labels(tracks: pa.Table, is_ours: bool) -> pa.Table:
    """One genre or none, and as tags the `tags` cell, after the genres if there are several."""
    commas = False if is_ours else None
    genre_cells, tag_cells = columns.get(tracks, "genre"), columns.get(tracks, "tags")
    # Each distinct pair of cells is worked out once.
    pairs = columns.joined(genre_cells.fill_null(""), "\n", tag_cells.fill_null(""))
    encoded = pairs.dictionary_encode()
    first = pc.index_in(encoded.dictionary, pairs)
    genres, lists = [], []
    for named, listed in zip(
        tags.split_cells(genre_cells.take(first), commas=commas).to_pylist(),
        tags.split_cells(tag_cells.take(first), commas=commas).to_pylist(),
        strict=True,
    ):
        marked = tags.genres_among(tag for tag in listed if tags.FAMILY_MARK in tag)
        genres.append(tags.sole(named or marked))
        listed = [tags.tag(*tags.family_and_name(tag)) for tag in listed]
        lists.append(list(dict.fromkeys(named + listed)) if len(named) > 1 else listed)
    tracks = columns.put(tracks, "genre", pa.array(genres, pa.string()).take(encoded.indices))
    return columns.put(tracks, "tags", pa.array(lists, pa.list_(pa.string())).take(encoded.indices))


def _with_split(tracks: pa.Table) -> pa.Table:
    """Names that the splitter would not know, such as `train_set`, become those that it does."""
    split = columns.get(tracks, "split")
    parts = parts_named(split.drop_null().unique().to_pylist())
    changed = {name: part for name, part in parts.items() if SPLIT_NAMES.get(name.lower()) != part}
    return columns.put(tracks, "split", columns.mapped(split, lambda name: changed.get(name, name)))
