import csv
import subprocess
import sys
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import Cataloguing, GenreRayError, read_catalog, storage
from genre_ray.corpus import tables
from genre_ray.corpus.listing import relative_to
from genre_ray.corpus.locations import check_locations
from genre_ray.corpus.spelling import one_spelling, respelled
from genre_ray.corpus.split_names import SPLIT_NAMES
from genre_ray.corpus.tables import write_table
from tests.libraries import catalog_of, column, touch
from tests.signals import chirp, encode

CLEAN = 'path,genre,artist,offset\nrock/é.mp3,rock,"Crosby, Stills",1.5\npop/b c.mp3,pop,Björk,90\n'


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
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Audio\n" + CLEAN,
        CLEAN + "Total,2,,91.5\nExported from https://example.org/a on 1.2.2024\n",
        CLEAN + ",Total,2,\n",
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
        ("path,genre\n,rock", "no row gives the path"),
        ("path,genre\na,b.mp3,rock", "line 2: 3 cells"),
        ('path,genre\na.mp3,"rock\nb.mp3,pop\n', "line 2: check its quotes"),
        ("path;offset\na.mp3;1,234", "decimal or a thousands"),
        ("path;offset\na.mp3;1,5\nb.mp3;1.290", "line 3: offset is '1.290'"),
        ("path,offset\na.mp3,-4", "offset is '-4'"),
        ("path,genre,Genre\na.mp3,rock,pop", "two columns"),
        ("path\nC:\\music\\a.mp3", "Windows drive"),
        ('path,genre\na.mp3,"rock\nb.mp3,12"\n', "line 2: check its quotes"),
        ('path,title,offset\na.mp3,"two\nlines",1\nb.mp3,x,soon', "line 4: offset is 'soon'"),
        ("path,offset,duration\na.mp3,1,0", "duration is 0"),
        ("a.mp3,rock\nb.mp3,pop", "no column named path"),
        (bytes(range(256)), "not text"),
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


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.parquet", "t.jsonl"])
def test_a_written_catalogue_reads_back_and_moves(place, tmp_path, name):
    catalog = catalog_of(
        tmp_path, "path,genre,tags,mood\nrock/a.mp3,rock,x|y,=calm\n", audio_root=place
    )
    write_table(relative_to(catalog, f"{place}/{name}"), f"{place}/{name}")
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
    assert list(map(len, column(catalog, "tags"))) == genres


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


@pytest.mark.parametrize(
    "same",
    [
        ["Hip-Hop", "hip hop", "hiphop", "Hip_Hop", "HIP – HOP", "hip hop.", "ｈｉｐｈｏｐ"],
        ["R&B", "r & b", "RnB", "R'n'B"],
        ["Drum and Bass", "drum&bass", "Drum 'n' Bass", "drum n bass"],
        ["Top 40", "top40", "top-40"],
        ["80s", "80's"],
    ],
)
def test_spellings_of_one_label_become_the_commonest(same):
    assert one_spelling([*same, same[1], None]) == [same[1]] * (len(same) + 1) + [None]


def test_different_labels_stay_apart():
    labels = ["C", "C#", "C minor", "C# minor", "A+", "A-", "A", "-1", "1", "+1", "1.5", "15"]
    labels += ["1-5", "1 5", "3/4", "34", "mood -1", "mood 1", "!!!", "?", "<60", ">60"]
    assert one_spelling(labels) == labels


@given(st.lists(st.text("aAn1 -_&.#", max_size=5)))
def test_spelling_a_column_equals_spelling_a_list(values):
    assert respelled(pa.array(values, pa.string()))[0].to_pylist() == one_spelling(values)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_odd_classes_survive_our_own_catalogue(tmp_path, name):
    classes = ["Folk", "Folk, Rock", "NA", "None", "null"]
    touch(tmp_path / "music", [f"{label}/a.mp3" for label in classes])
    catalog = read_catalog(tmp_path / "music")
    write_table(relative_to(catalog, f"{tmp_path}/{name}"), f"{tmp_path}/{name}")
    assert sorted(column(read_catalog(tmp_path / name), "genre")) == classes


def test_none_is_a_class_or_is_counted(tmp_path, said):
    catalog = catalog_of(tmp_path, "path,vocals,genre\na.mp3,None,None\nb.mp3,Female,pop")
    assert column(catalog, "vocals") == ["None", "Female"]
    assert column(catalog, "genre") == [None, "pop"]
    assert "genre 'None': 1" in said[0]


@pytest.mark.parametrize(
    ("cells", "genres", "tags"),
    [
        (["Zouk, Kompa", "Zouk"], [None, "Zouk"], [["Zouk", "Kompa"], []]),
        (["a, b", "a, c"], [None, None], [["a", "b"], ["a", "c"]]),
        (["Rock, Pop"], [None], [["Rock", "Pop"]]),
        (["Stage, Screen", "Rock"], ["Stage, Screen", "Rock"], [[], []]),
        (["Folk, World, & Country", "Folk"], ["Folk, World, & Country", "Folk"], [[], []]),
        (["['rock', 'pop']", "['rock']", "[]"], [None, "rock", None], [["rock", "pop"], [], []]),
        (
            ["Rock\\\\Pop", "Pop/Rock", "Jazz; jazz"],
            [None, "Pop/Rock", "Jazz"],
            [["Rock", "Pop"], [], []],
        ),
    ],
)
def test_several_genres_in_a_cell(tmp_path, cells, genres, tags):
    text = "path,genre\n" + "".join(f'{n}.mp3,"{cell}"\n' for n, cell in enumerate(cells))
    catalog = catalog_of(tmp_path, text)
    assert (column(catalog, "genre"), column(catalog, "tags")) == (genres, tags)


@pytest.mark.parametrize("blank", ["", "N/A", "-"])
def test_a_blank_in_a_genre_map_maps_to_nothing(tmp_path, blank):
    text = f"My map\nTAG;Genre\nrock;Rock\nC;rock\nC#;sharp\npoprock;{blank}\nTotal;4\n"
    (tmp_path / "map.csv").write_text(text, "utf-16")
    text = "path,tags\na.mp3,rock\nb.mp3,poprock\nc.mp3,c\nd.mp3,C#\ne.mp3,total"
    catalog = catalog_of(tmp_path, text, genre_map=f"{tmp_path}/map.csv")
    assert column(catalog, "genre") == ["Rock", None, "Rock", "sharp", None]


def test_the_column_that_names_audio_is_the_location(tmp_path):
    catalog = catalog_of(tmp_path, "location,file\nParis,a.mp3\nRome,b.mp3")
    assert (column(catalog, "id"), column(catalog, "place")) == (
        ["a.mp3", "b.mp3"],
        ["Paris", "Rome"],
    )


def test_split_names_in_a_table_are_ones_that_the_splitter_knows(tmp_path):
    catalog = catalog_of(tmp_path, "path,split\na.mp3,Train_set\nb.mp3,eval\nc.mp3,TEST\nd.mp3,n/a")
    parts = [SPLIT_NAMES.get((name or "").lower()) for name in column(catalog, "split")]
    assert parts == ["train", "validation", "test", None]


@pytest.mark.parametrize("count", [3, 1500])
def test_locations_that_do_not_exist_are_counted(tmp_path, said, count):
    text = "path\n" + "".join(f"{n % 2}/{n}.mp3\n" for n in range(count))
    with pytest.raises(GenreRayError, match=f"none of the {count:,} locations exists"):
        check_locations(catalog_of(tmp_path, text))
    touch(tmp_path, "0/0.mp3")
    (tmp_path / "0" / "2.mp3").symlink_to("nowhere")
    check_locations(catalog_of(tmp_path, text))
    assert said[-1].startswith(f"{count - 1:,} of {count:,} locations do not exist")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_a_table_past_the_limit_is_refused_unless_cut(tmp_path, monkeypatch, name):
    monkeypatch.setattr("genre_ray.corpus.catalog.MAX_TRACKS", 10)
    paths = pa.table({"path": [f"{n}.mp3" for n in range(11)]})
    tables.write_table(paths.slice(1), f"{tmp_path}/{name}")
    assert len(read_catalog(tmp_path / name)) == 10
    tables.write_table(paths, f"{tmp_path}/{name}")
    with pytest.raises(GenreRayError, match="over 10 rows"):
        read_catalog(tmp_path / name)
    assert len(read_catalog(tmp_path / name, Cataloguing(limit=4))) == 4


@given(
    st.lists(st.text("é€Ñà–a \"',;|\n\t", min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_reads_back(tmp_path_factory, titles, delimiter, encoding):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    titles = ["x" + title for title in titles]
    with path.open("w", encoding=encoding, newline="") as file:
        rows = [("path", "title"), *((f"{n}.mp3", title) for n, title in enumerate(titles))]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert column(read_catalog(path), "title") == titles


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_title_of_two_lines_is_one_cell(tmp_path, delimiter):
    text = 'path,genre,title\na.mp3,rock,"two\nlines"\n'.replace(",", delimiter)
    assert column(catalog_of(tmp_path, text), "title") == ["two\nlines"]


def test_one_song_is_listed_without_slow_imports(tmp_path):
    touch(tmp_path, "é.mp3")
    program = (
        "import sys; from genre_ray.corpus.sources import read_catalogs;"
        "assert read_catalogs(sys.argv[1:])['id'].to_pylist() == ['é.mp3'];"
        "assert not {'pandas', 'scipy', 'python_calamine', 'requests'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "é.mp3"], check=True)
