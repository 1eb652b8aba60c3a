import csv
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import Cataloguing, GenreRayError, read_catalog, storage
from genre_ray.corpus import tables
from genre_ray.corpus.listing import write_listing
from tests.signals import chirp, encode

CLEAN = 'path,genre,artist,offset\nrock/é.mp3,rock,"Crosby, Stills",1.5\npop/b c.mp3,pop,Björk,90\n'


def catalog_of(folder, text, name="tracks.csv", **settings):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_catalog(folder / name, Cataloguing(**settings))


def touch(place, names):
    for name in names:
        storage.write(f"{place}/{name}", b"x")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace("\n", "\r"),
        "My tracks, 2024,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        "sep=;\nFile Name;LABEL;Artist;Start\nrock/é.mp3;rock;Crosby, Stills;1,5\n"
        "pop/b c.mp3;pop;Björk;1:30",
        "path\tgenre\tartist\toffset\t\n./rock/é.mp3 \t rock\tCrosby, Stills\t1.5\t\n"
        "pop/b c.mp3\tpop\tBjörk\t90\t",
        CLEAN + CLEAN,
    ],
)
def test_a_table_as_people_save_it_equals_a_clean_one(tmp_path, text):
    clean = catalog_of(tmp_path, CLEAN)
    assert clean["location"].to_pylist() == [f"{tmp_path}/rock/é.mp3", f"{tmp_path}/pop/b c.mp3"]
    assert clean["offset"].to_pylist() == [1.5, 90]
    assert catalog_of(tmp_path, text, "OTHER.CSV") == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("song,genre\na.mp3,rock", "no column named path"),
        ("path,genre", "no tracks"),
        ("path,genre\na.mp3,rock\na.mp3,pop", "twice"),
        ("path,genre\n,rock", "line 2: it has no path"),
        ("path,genre\na,b.mp3,rock", "line 2: 3 cells"),
        ('path,genre\na.mp3,"rock\nb.mp3,pop\n', "line 2: check its quotes"),
        ("path;offset\na.mp3;1,234", "decimal or a thousands"),
        ("path,offset\na.mp3,-4", "offset is '-4'"),
        ("path,genre,Genre\na.mp3,rock,pop", "two columns"),
        ("path\nC:\\music\\a.mp3", "Windows drive"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(GenreRayError, match=cause):
        catalog_of(tmp_path, text)


def test_spellings_merge_and_several_genres_give_no_label(tmp_path):
    text = "path,genre,duration\na,Rock,200\nb,ROCK,\nc,Rock,\nd,rock;pop,\ne,N/A,"
    catalog = catalog_of(tmp_path, text)
    assert catalog["genre"].to_pylist() == ["Rock", "Rock", "Rock", None, None]
    assert catalog["tags"][3].as_py() == ["rock", "pop"]
    assert catalog["duration"].null_count == 5  # a song's length is no excerpt


def test_a_decomposed_file_name_is_found(tmp_path):
    name = unicodedata.normalize("NFD", "rock/é.mp3")
    touch(tmp_path, [name])
    assert storage.is_file(catalog_of(tmp_path, CLEAN)["location"][0].as_py())


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.parquet"])
def test_a_written_catalogue_reads_back_and_moves(place, tmp_path, name):
    catalog = catalog_of(
        tmp_path, "path,genre,tags,mood\nrock/a.mp3,rock,x|y,=calm\n", audio_root=place
    )
    write_listing(catalog, f"{place}/{name}")
    assert read_catalog(f"{place}/{name}") == catalog
    storage.write(f"{place}/moved/{name}", storage.read(f"{place}/{name}"))
    assert (
        read_catalog(f"{place}/moved/{name}")["location"][0].as_py() == f"{place}/moved/rock/a.mp3"
    )


@given(st.text("=+-@'\",;\ta1é", min_size=1).map(str.strip).filter(bool))
def test_text_stays_text_in_a_spreadsheet(tmp_path_factory, title):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    tables.write_table(pa.table({"path": ["a.mp3"], "title": [title]}), str(path))
    assert list(csv.reader(path.open(encoding="utf-8")))[1][1][0] not in "=+-@"
    assert read_catalog(path)["title"].to_pylist() == [title]


@pytest.mark.parametrize(
    ("names", "genres"),
    [
        (["a.mp3", "b.FLAC", "no-extension"], [None] * 3),
        (["pop/x/a.mp3", "rock/b.mp3"], ["pop", "rock"]),
        (
            [
                "Data/genres_original/blues/blues.00000.wav",
                "Data/genres_original/pop/pop.00001.wav",
            ],
            ["blues", "pop"],
        ),
        (["blues.00000.au", "pop.00001.au"], ["blues", "pop"]),
        (["test/pop/a.mp3", "train/rock/b.mp3"], ["pop", "rock"]),
    ],
)
def test_folder_layouts(place, names, genres):
    touch(place, [*names, "._a.mp3", "pop/cover.JPG", "all.m3u", "Data/images_original/b.png"])
    catalog = read_catalog(place)
    assert (catalog["id"].to_pylist(), catalog["genre"].to_pylist()) == (names, genres)


def test_a_label_comes_from_tags_only_when_asked(tmp_path):
    (tmp_path / "rock").mkdir()
    tags = {"artist": "Björk", "album": "Unknown Album", "genre": "Pop"}
    encode(tmp_path / "rock" / "a.mp3", chirp(1, 44100), 44100, "libmp3lame", metadata=tags)
    (row,) = read_catalog(tmp_path, Cataloguing(tags=True)).to_pylist()
    assert (row["genre"], row["artist"], row["album"]) == ("rock", "Björk", None)
    assert read_catalog(tmp_path, Cataloguing(genre_from_tags=True))["genre"].to_pylist() == ["Pop"]


def test_mtg_tables_are_ragged_and_labelled_by_a_mapping(tmp_path):
    text = (
        "TRACK_ID\tARTIST_ID\tALBUM_ID\tPATH\tDURATION\tTAGS\n"
        "t1\ta1\tb1\t1/1.mp3\t124.6\tgenre---metal\tinstrument---guitar\n"
        "t2\ta1\tb1\t2/2.mp3\t99.0\tgenre---rap\tgenre---hiphop\tgenre---lounge\n"
        "t3\ta2\tb2\t3/3.mp3\t99.0\tgenre---pop\tgenre---rock\n"
    )
    touch(tmp_path, ["audio/1/1.low.mp3"])
    plain = catalog_of(tmp_path, text, "mtg.tsv", audio_root=f"{tmp_path}/audio")
    assert plain["genre"].to_pylist() == ["metal", None, None]
    assert plain["location"][0].as_py().endswith("audio/1/1.low.mp3")
    mapped = catalog_of(tmp_path, text, "mtg.tsv", genre_map="gtzan")
    assert mapped["genre"].to_pylist() == ["metal", "hiphop", None]
    (tmp_path / "map.csv").write_text("Tag;Genre\nPop;light\nrock;light\n")
    own = catalog_of(tmp_path, text, "mtg.tsv", genre_map=f"{tmp_path}/map.csv")
    assert own["genre"].to_pylist() == [None, None, "light"]


def test_the_real_mtg_table(shared):
    path = shared / "jamendo" / "mtg-genre-test.tsv"
    genres = [line.count("genre---") for line in path.read_text().splitlines()[1:]]
    catalog = read_catalog(path)
    assert len(catalog) == len(genres)
    assert len(catalog["genre"].drop_null()) == genres.count(1)


def test_gtzans_real_index_and_lists(shared, tmp_path):
    lists = shared / "gtzan-lists"
    genres = [folder.name for folder in (shared / "gtzan-mini").iterdir()]
    text = "\n".join(["path", *(f"{g}/{g}.{n:05d}.au" for g in genres for n in range(100))])
    split_lists = [str(lists / f"{part}_filtered.txt") for part in ("train", "valid", "test")]
    catalog = catalog_of(
        tmp_path, text, gtzan_index=str(lists / "index.txt"), split_lists=split_lists
    )
    assert Counter(catalog["split"].to_pylist()) == {
        "train": 443,
        "validation": 197,
        "test": 290,
        None: 70,
    }
    assert catalog["artist"].null_count == 17


def test_a_genre_map_matches_either_unicode_form_and_may_not_be_empty(tmp_path):
    (tmp_path / "map.csv").write_bytes(
        unicodedata.normalize("NFD", "tag,genre\nélectro,pop").encode()
    )
    catalog = catalog_of(tmp_path, "path,genre\na.mp3,Électro", genre_map=f"{tmp_path}/map.csv")
    assert catalog["genre"].to_pylist() == ["pop"]
    (tmp_path / "map.csv").write_text("tag,genre")
    with pytest.raises(GenreRayError, match="maps no tag"):
        catalog_of(tmp_path, CLEAN, genre_map=f"{tmp_path}/map.csv")
