"""Folders of audio, flat or with one sub-folder a label."""

import posixpath
from collections.abc import Iterator

from genre_ray import storage
from genre_ray.corpus import gtzan, tables
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError

# Anything else is tried, so audio with an odd extension, or none, is not lost.
_NOT_AUDIO = frozenset(
    """.jpg .jpeg .png .gif .bmp .webp .tif .tiff .svg .ico
    .m3u .m3u8 .pls .xspf .wpl .asx .cue .lrc .mid .midi .asd .reapeaks .pkf .sfk
    .txt .md .nfo .log .pdf .doc .docx .rtf .html .htm .url .ini .db .mf .md5 .sfv .ffp .accurip
    .csv .tsv .json .jsonl .xml .yaml .yml .toml .xls .xlsx .parquet .npy .npz .safetensors
    .py .ipynb .sh .zip .gz .tar .rar .7z .part .arff""".split()  # noqa: SIM905
)
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_folder(uri: str) -> Iterator[Row]:
    """A track's label is its top folder, below any that wrap them all, such as GTZAN's."""
    names = [
        file.uri.removeprefix(uri).lstrip("/")
        for file in storage.walk(uri)
        if tables.suffix(file.uri) not in _NOT_AUDIO
        and not posixpath.basename(file.uri).startswith(("LICENSE", "README", "events.out."))
    ]
    if not names:
        raise GenreRayError(
            f"found no audio at {uri}: there is no such file, or the folder has none"
        )
    if garbled := [name for name in names if not name.isascii() and _is_garbled(name)]:
        raise GenreRayError(f"the name {garbled[0]!a} in {uri} is not UTF-8: rename the file")
    folders = {name: name.split("/")[:-1] for name in sorted(names)}
    depth = 0
    while all(len(path) > depth + 1 for path in folders.values()):
        level = {path[depth].lower() for path in folders.values()}
        if len(level) > 1 and not level <= SPLIT_NAMES.keys():
            break
        depth += 1
    for name, path in folders.items():
        label = path[depth] if len(path) > depth else gtzan.genre_in_name(name)
        row = {"id": name, "location": storage.join(uri, name), "genre": label}
        if splits := [
            SPLIT_NAMES[part.lower()] for part in path[:depth] if part.lower() in SPLIT_NAMES
        ]:
            row["split"] = splits[-1]
        yield row


def _is_garbled(name: str) -> bool:
    return any("\udc80" <= character <= "\udcff" for character in name)
