"""Small libraries and tables, made on the spot."""

import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import pandas as pd

from genre_ray import Cataloguing, read_catalog, storage


def touch(place, names):
    for name in names.split() if isinstance(names, str) else names:
        storage.write(f"{place}/{name}", b"x")


def catalog_of(folder, text, name="tracks.csv", **settings):
    storage.write(f"{folder}/{name}", text.encode() if isinstance(text, str) else text)
    return read_catalog(f"{folder}/{name}", Cataloguing(**settings))


def column(catalog, name):
    return catalog[name].to_pylist() if name in catalog.column_names else [None] * len(catalog)


def files(catalog, folder):
    """The locations below `folder`, each of which must exist."""
    assert all(map(storage.is_file, column(catalog, "location")))
    return [location.removeprefix(f"{folder}/") for location in column(catalog, "location")]


def write_workbook(path, sheets, merged=""):
    """An .xlsx of the rows of each named sheet. `merged` is a range such as "B2:B3"."""
    schemas = "http://schemas.openxmlformats.org"
    relations = f"{schemas}/officeDocument/2006/relationships"

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    def links(kind, targets):
        each = (
            f'<Relationship Id="r{n}" Type="{relations}/{kind}" Target="{target}"/>'
            for n, target in enumerate(targets)
        )
        return f"<Relationships>{''.join(each)}</Relationships>"

    parts = [f"worksheets/sheet{n}.xml" for n in range(len(sheets))]
    listed = "".join(f'<sheet name="{name}" r:id="r{n}"/>' for n, name in enumerate(sheets))
    merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged else ""
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", links("officeDocument", ["xl/workbook.xml"]))
        book.writestr("xl/_rels/workbook.xml.rels", links("worksheet", parts))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{relations}"><sheets>{listed}</sheets></workbook>',
        )
        for part, rows in zip(parts, sheets.values(), strict=True):
            cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/{part}", f"<worksheet><sheetData>{cells}</sheetData>{merges}</worksheet>"
            )


def with_tags(music, path):
    """A copy at `path` of the generated music's catalogue, with tags and moods by style."""
    more = {
        "ambient": ("mood/theme---<b>$dark$", "calm"),
        "chamber": ("instrument---strings", "calm; warm"),
        "garage": ("instrument---drums", "fast; warm"),
        "techno": ("instrument---drums|mood/theme---<b>$dark$", "fast"),
    }
    table = pd.read_csv(music)
    table["path"] = f"{Path(music).parent}/" + table["path"]
    table["tags"] = [f"{style}|{more[style][0]}" for style in table["genre"]]
    table["moods"] = [more[style][1] for style in table["genre"]]
    table.loc[0, "tags"] = None
    table.drop(columns="genre").to_csv(path, index=False)
    return path
