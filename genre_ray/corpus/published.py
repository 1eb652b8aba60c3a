"""Tables of published sets and of other programs, recast with the columns of a catalogue."""

import posixpath
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import progress, storage
from genre_ray.corpus import SAMPLE_RATE, columns, file_kinds, locations, tables, tags
from genre_ray.corpus.cells import read_cells
from genre_ray.corpus.grids import LINE, TOTAL, Header, column_key
from genre_ray.errors import GenreRayError

FMA_HEADER = ("genre_top", "track_genre_top")  # it has no paths, and a header of two levels

_FMA_COLUMNS = {
    "track_id": "id",
    "track_genre_top": "genre",
    "artist_name": "artist",
    "album_title": "album",
    "track_title": "title",
    "track_license": "licence",
    "set_split": "split",
    "set_subset": "subset",
}
_FMA_SUBSETS = ("small", "medium", "large", "full")  # each holds those before it
_MAGNATAGATUNE_NAME = r"/(?P<artist>[^-/]+)-(?P<album>[^/]+?)-\d+-(?P<title>[^/]*)-\d+-\d+\.mp3$"
_MAGNATAGATUNE_SPLIT = (
    dict.fromkeys("0123456789ab", "train") | {"c": "validation"} | dict.fromkeys("def", "test")
)
_YES, _NO = ("1", "1.0", "True", "true", "TRUE"), ("0", "0.0", "False", "false", "FALSE")
_NO_FLAGS = ("id", "clip_id", "track_id", "offset", "start", "duration", "fold")
_KAGGLE_SEGMENT = r"^(?P<clip>[a-z]+\.\d{5})\.(?P<number>\d)\.wav$"
_KAGGLE_SEGMENT_SAMPLES = 66_149


def recast(cells: pa.Table, uri: str, audio_root: str | None) -> pa.Table:
    """The cells under lower-case names; those of a known table as a catalogue has them."""
    spelled = {column_key(name): name for name in cells.column_names if name != LINE}
    cells = cells.rename_columns({name: key for key, name in spelled.items()})
    if spelled.keys() >= {"track_id", "track_genre_top"}:
        return _fma(cells, posixpath.dirname(uri), audio_root)
    if spelled.keys().isdisjoint({"tags", "genre", "genres", "label", "class"}):
        cells = _with_flags_as_tags(cells, spelled)
    if spelled.keys() >= {"clip_id", "mp3_path"}:
        return _magnatagatune(cells)
    if spelled.keys() >= {"filename", "length", "label"} and "offset" not in spelled:
        return _kaggle_segments(cells, audio_root or posixpath.dirname(uri))
    if spelled.keys() >= {"name", "artist", "location"} and "title" not in spelled:
        return _itunes(cells)
    return cells


def _fma(cells: pa.Table, folder: str, audio_root: str | None) -> pa.Table:
    """tracks.csv lists every subset, so only the one whose audio is at hand is kept."""
    known = {name: columns.get(cells, column) for column, name in _FMA_COLUMNS.items()}
    numbers = pc.utf8_lpad(known["id"], 6, "0")
    paths = columns.joined(pc.utf8_slice_codeunits(numbers, 0, 3), "/", numbers, ".mp3")
    root = _fma_audio(paths, [audio_root] if audio_root else [folder, posixpath.dirname(folder)])
    known |= {"location": locations.resolve(paths, root or audio_root or folder), LINE: cells[LINE]}
    known["split"] = pc.replace_substring(known["split"], "training", "train")
    tracks = pa.table(known | {"tags": _fma_tags(cells, storage.join(folder, "genres.csv"))})
    size = pc.index_in(known["subset"], pa.array(_FMA_SUBSETS))
    largest = pc.max(size.filter(locations.exist(known["location"]))).as_py()
    if largest is None:
        return tracks
    tracks = tracks.filter(pc.less_equal(size, largest))
    progress.say(f"FMA's {_FMA_SUBSETS[largest]} subset: {len(tracks):,} of {len(cells):,} rows")
    return tracks


def _fma_audio(paths: pa.Array, places: list[str]) -> str | None:
    """The folder that has the audio: one of `places`, or an unpacked `fma_small` in one."""
    names = ["", *(f"fma_{subset}" for subset in _FMA_SUBSETS)]
    roots = [storage.join(place, name).rstrip("/") for place in places for name in names]
    first = paths.slice(0, 100)  # every subset has some of the first tracks
    found = [
        root
        for root in roots
        if root not in ("", "s3:") and locations.exist(locations.resolve(first, root)).true_count
    ]
    if len(found) > 1 and found[0] != places[0]:
        raise GenreRayError(f"both {found[0]} and {found[1]} have audio: give one as --audio-root")
    return found[0] if found else None


def _fma_tags(cells: pa.Table, genres_uri: str) -> pa.Array:
    """Every genre, which genres.csv names, and the artists' own keywords."""
    titles = {}
    if storage.is_file(genres_uri):
        genres = read_cells(genres_uri, Header(["genre_id"], ["title"]))
        ids, names = (columns.get(genres, name).to_pylist() for name in ("genre_id", "title"))
        titles = dict(zip(ids, names, strict=True))
    numbers, keywords = (
        tags.split_cells(columns.get(cells, name), commas=False).to_pylist()
        for name in ("track_genres_all", "track_tags")
    )
    lists = [
        [titles[number] for number in ids if number in titles]
        + [tags.tag("keyword", word) for word in words]
        for ids, words in zip(numbers, keywords, strict=True)
    ]
    return pa.array([tables.as_text(names) or None for names in lists], pa.string())


def _with_flags_as_tags(cells: pa.Table, spelled: dict[str, str]) -> pa.Table:
    """Where several columns hold only 0 and 1, a track's tags are those in which it has 1."""
    last_row = [cell for row in cells[-1:].to_pylist() for cell in row.values()]
    rows = cells[:-1] if any(TOTAL.fullmatch(str(cell)) for cell in last_row) else cells
    flags = [key for key in spelled if key not in _NO_FLAGS and _holds_flags(rows[key])]
    if len(flags) < 2:
        return cells
    is_set = np.stack([pc.is_in(cells[key], pa.array(_YES)).to_numpy() for key in flags], axis=1)
    if is_set.all():  # such as `disc` and `channels`
        return cells
    names = pa.array([spelled[key] for key in flags]).take(is_set.nonzero()[1])
    lists = pa.ListArray.from_arrays(np.r_[0, is_set.sum(axis=1).cumsum()], names)
    cells = cells.drop_columns(flags if "mp3_path" in spelled else [])  # MagnaTagATune has 188
    return cells.append_column("tags", pc.binary_join(lists, tables.LIST_SEPARATOR))


def _holds_flags(column: pa.ChunkedArray) -> bool:
    def fits(values: pa.ChunkedArray) -> bool:
        return set(values.drop_null().unique().to_pylist()) <= {*_YES, *_NO}

    return column.null_count < len(column) and fits(column[:100]) and fits(column)


def _magnatagatune(cells: pa.Table) -> pa.Table:
    """The usual split is by folder, 12:1:3. File names give the artist, to keep clips together."""
    paths = locations.as_paths(columns.get(cells, "mp3_path"))
    found = pc.extract_regex(paths, _MAGNATAGATUNE_NAME).flatten()
    known = dict(zip(("artist", "album", "title"), found, strict=True))
    known["split"] = columns.mapped(
        paths, lambda path: _MAGNATAGATUNE_SPLIT.get(posixpath.basename(posixpath.dirname(path)))
    )
    known["id"] = cells["clip_id"]
    for name, column in known.items():
        if name not in cells.column_names:
            cells = cells.append_column(name, column)
    # In clip_info_final.csv, `url` is the album's page and not the clip.
    return cells.drop_columns("clip_id").rename_columns(
        {"url": "page"} if "url" in cells.column_names else {}
    )


def _kaggle_segments(cells: pa.Table, root: str) -> pa.Table:
    """features_3_sec.csv names files that do not ship: tenths of GTZAN's clips."""
    names = columns.get(cells, "filename")
    clips, numbers = pc.extract_regex(names, _KAGGLE_SEGMENT).flatten()
    if clips.null_count == len(cells):
        return cells
    for places in (names, columns.joined(cells["label"], "/", names)):
        if locations.exist(locations.resolve(columns.spread(places, 8), root)).true_count:
            return cells  # someone cut them
    length = _KAGGLE_SEGMENT_SAMPLES / SAMPLE_RATE
    excerpts = {
        "id": names,
        "filename": pc.coalesce(columns.joined(clips, ".wav"), names),
        "offset": columns.mapped(numbers, lambda number: f"{int(number) * length:.4f}"),
        "duration": columns.mapped(numbers, lambda number: f"{length:.4f}"),
    }
    for name, column in excerpts.items():
        cells = columns.put(cells, name, column)
    return cells


def _itunes(cells: pa.Table) -> pa.Table:
    """On a Mac, paths start with the disk's name, and older versions separate with colons."""

    def as_path(cell: str) -> str:
        if file_kinds.ending(cell) in file_kinds.AUDIO and re.fullmatch(r"[^/\\]+", cell):
            cell = "/Volumes/" + cell.replace(":", "/") if cell.count(":") > 1 else cell
        return re.sub("^(/Volumes/)?Macintosh HD(?=/)", "", cell)

    cells = columns.put(cells, "location", columns.mapped(cells["location"], as_path))
    return cells.rename_columns({"name": "title"})
