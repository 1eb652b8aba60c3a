"""Small libraries and tables, made on the spot."""

import zipfile
from xml.sax.saxutils import escape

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
