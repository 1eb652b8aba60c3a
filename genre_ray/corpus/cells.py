"""Any file of rows, as named columns of text with each row's line number."""

import io
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from genre_ray import progress, storage
from genre_ray.corpus import catalog, columns, grids, playlists, tables, texts
from genre_ray.corpus.delimited import read_delimited
from genre_ray.corpus.grids import LINE, Header, Rows, UnknownSourceError
from genre_ray.corpus.split_names import parts_named
from genre_ray.errors import GenreRayError

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_PLAYLISTS = (".m3u", ".m3u8", ".pls")
READABLE = (".csv", ".tsv", ".txt", ".parquet", *_WORKBOOKS, *_JSON, *_PLAYLISTS)


def read_cells(uri: str, header: Header, *, any_length: bool = False) -> pa.Table:
    """The rows that are not blank. With `any_length`, a file past the row limit is read too."""
    kind = tables.suffix(uri)
    if kind == ".parquet":
        table = _read_parquet(uri, any_length)
    elif kind in _WORKBOOKS:
        table = _read_workbook(uri, header)
    else:
        if not any_length and kind != ".json":
            texts.check_length(uri, lines_a_row=3 if kind in _PLAYLISTS else 1)
        content = texts.read_utf8(uri)
        if kind in _JSON:
            table = _read_json(uri, content.decode())
        elif kind in _PLAYLISTS:
            table = from_records(uri, playlists.entries(content.decode()))
        elif (table := read_delimited(uri, content, header)) is None:
            table = playlists.bare_paths(content)
    if table is None or not header.score(table.column_names):
        raise header.not_in(uri)
    return _without_filler(table, header)


def from_records(uri: str, records: dict[int, dict[str, Any]]) -> pa.Table:
    """From the values of each line, by name."""
    if not records:
        raise GenreRayError(f"{uri} has no tracks")
    names = dict.fromkeys(name for record in records.values() for name in record)
    cells = {
        name: pa.array([_as_cell(record.get(name)) for record in records.values()], pa.string())
        for name in names
    }
    return _named(uri, list(cells.items()), np.array(list(records)))


def _named(uri: str, cells: list[tuple[str, columns.Column]], lines: np.ndarray) -> pa.Table:
    grids.check_names(uri, (name for name, _ in cells if name.strip()))
    named = {name.strip(): grids.cleaned(column) for name, column in cells if name.strip()}
    return pa.table(named | {LINE: lines})


def _as_cell(value: Any) -> str:
    if isinstance(value, dict) and "path" in value:  # as Hugging Face describes audio
        return _as_cell(value["path"])
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # a spreadsheet holds 7 as 7.0
    return tables.as_text(value)


def _without_filler(table: pa.Table, header: Header) -> pa.Table:
    """Less blank rows, and the header where it comes again because two files were joined."""
    is_kept = pa.repeat(False, len(table))
    is_header = pa.repeat(True, len(table))
    for name in table.column_names:
        if name != LINE:
            is_kept = pc.or_(is_kept, table[name].is_valid())
        if grids.column_key(name) in header.required:
            is_name = pc.equal(pc.utf8_lower(table[name]), name.lower())
            is_header = pc.and_(is_header, is_name.fill_null(False))
    return table.filter(pc.and_not(is_kept, is_header)).combine_chunks()


def _read_json(uri: str, text: str) -> pa.Table:
    """One object a line, or one array of objects."""
    documents = [text] if text.lstrip().startswith("[") else text.split("\n")
    records: dict[int, Any] = {}
    for line, document in enumerate(documents, start=1):
        try:
            value = json.loads(document) if document.strip() else []
        except (ValueError, RecursionError) as error:
            raise UnknownSourceError(
                f"{uri}, line {line}: it is not JSON with one object a track ({error})"
            ) from None
        records.update(enumerate(value if isinstance(value, list) else [value], start=line))
    if not all(isinstance(record, dict) for record in records.values()):
        raise UnknownSourceError(f"{uri} is not JSON with one object a track")
    try:
        return from_records(uri, records)
    except UnicodeEncodeError as error:
        raise GenreRayError(f"{uri} has {error.object!a}, which is not Unicode text") from None


def _read_parquet(uri: str, any_length: bool) -> pa.Table:
    content = storage.read(uri)
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        if file.metadata.num_rows > catalog.MAX_TRACKS and not any_length:
            raise catalog.too_many(uri)
        table = file.read()
    except pa.ArrowException, OSError:
        raise GenreRayError(f"{uri} is not a readable Parquet file") from None
    cells = [
        (name, _text_column(uri, columns.whole(column)))
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return _named(uri, cells, np.arange(len(table)) + 1)


def _text_column(uri: str, column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_struct(kind) and "bytes" in kind.names and column.field("bytes").drop_null():
        raise GenreRayError(f"{uri} holds its audio inside it: save the audio as files first")
    if pa.types.is_floating(kind):
        return columns.blanked(column, pc.is_nan(column)).cast(pa.string())
    if kind in (pa.string(), pa.large_string(), pa.null()) or pa.types.is_integer(kind):
        return column.cast(pa.string())
    if kind == pa.list_(pa.string()):
        return pc.binary_join(column, tables.LIST_SEPARATOR)
    return pa.array(map(_as_cell, column.to_pylist()), pa.string())


def _read_workbook(uri: str, header: Header) -> pa.Table | None:
    """Every visible sheet that has the header. Sheets named for splits fill `split`."""
    import python_calamine as calamine

    sheets = {}
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(storage.read(uri)))
        for about in book.sheets_metadata:
            is_visible = about.visible == calamine.SheetVisibleEnum.Visible
            if is_visible and about.typ == calamine.SheetTypeEnum.WorkSheet:
                merges = tables.suffix(uri) != ".ods"
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=merges)
                rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else []:
                    for row in rows[top + 1 : bottom + 1]:  # one genre beside several tracks
                        row[left : left + 1] = rows[top][left : left + 1]
                if (table := _read_sheet(f"{uri}, sheet {about.name}", rows, header)) is not None:
                    sheets[about.name] = table
    except calamine.CalamineError as error:
        raise GenreRayError(f"{uri} is not a readable workbook ({error})") from None
    if len(book.sheet_names) > 1 and sheets:
        progress.say(f"Of the {len(book.sheet_names)} sheets of {uri}, read {', '.join(sheets)}")
    if len(sheets) < 2:
        return next(iter(sheets.values()), None)
    parts = parts_named(sheets)
    for name, table in sheets.items():
        table = table.rename_columns([*map(grids.column_key, table.column_names[:-1]), LINE])
        if name in parts and "split" not in table.column_names:
            table = table.append_column("split", pa.repeat(parts[name], len(table)))
        sheets[name] = table
    return pa.concat_tables(sheets.values(), promote_options="default")


def _read_sheet(place: str, values: list[list[Any]], header: Header) -> pa.Table | None:
    # An error cell, such as #REF!, has its text in `value`.
    rows = [[_as_cell(getattr(cell, "value", cell)) for cell in row] for row in values]
    if (position := header.find(rows)) is None:
        return None
    names, start = grids.column_names(rows, position)
    body = Rows(pa.array(rows[start:], pa.list_(pa.string())), np.arange(start, len(rows)) + 1)
    return grids.to_columns(place, names, [body])
