"""Tables as published sets have them, and as players and taggers export them."""

import json
import plistlib

import pyarrow as pa
import pytest

from genre_ray import Cataloguing, GenreRayError, read_catalog
from genre_ray.corpus import tables
from genre_ray.corpus.listing import relative_to
from genre_ray.corpus.tables import write_table
from genre_ray.corpus.tags import family_and_name
from tests.libraries import catalog_of, column, files, touch, write_workbook

FMA = """\
,album,album,artist,artist,artist,artist,set,set,track,track,track,track,track
,id,title,bio,id,location,name,split,subset,duration,genre_top,genres_all,tags,title
track_id,,,,,,,,,,,,,
2,1,First,"<p>Two
lines</p>",1,Northtown,Band A,training,small,168,Rock,"[12, 25]",['loud'],One
5,2,Second,,2,Southtown,Band B,test,medium,200,Folk,[17],[],Two
1039,3,Third,,3,,Band C,validation,small,90,Rock,[12],[],Three
1040,4,Fourth,,4,Westtown,Band D,training,large,95,,"[12, 17]",[],Four
"""
FMA_FILES = ["000/000002.mp3", "001/001039.mp3", "000/000005.mp3", "001/001040.mp3"]
MTG = "TRACK_ID\tARTIST_ID\tALBUM_ID\tPATH\tDURATION\tTAGS\n"
SONGS = ["rock/a b.mp3", "pop/é.mp3"]


@pytest.mark.parametrize(("subset", "count"), [("small", 2), ("medium", 3), ("large", 4)])
@pytest.mark.parametrize("is_given", [True, False])
def test_fma_lists_the_subset_at_hand(tmp_path, subset, count, is_given):
    audio = tmp_path / f"fma_{subset}"
    touch(audio, FMA_FILES[:count])
    root = str(audio) if is_given else None
    catalog = catalog_of(tmp_path / "fma_metadata", FMA, audio_root=root)
    assert files(catalog, audio) == sorted(FMA_FILES[:count])


def test_fma_gives_genres_artists_and_its_split(place):
    touch(f"{place}/fma_large", FMA_FILES)
    names = pa.table({"genre_id": [12, 17, 25], "title": ["Rock", "Folk", "Punk"]})
    tables.write_table(names, f"{place}/genres.csv")
    catalog = catalog_of(place, FMA)
    assert column(catalog, "genre") == ["Rock", "Folk", "Rock", None]
    assert column(catalog, "artist") == ["Band A", "Band B", "Band C", "Band D"]
    assert column(catalog, "split") == ["train", "test", "validation", "train"]
    assert column(catalog, "tags")[::3] == [["Rock", "Punk", "keyword---loud"], ["Rock", "Folk"]]


def test_magnatagatune_has_tags_artists_and_the_usual_split(tmp_path):
    paths = ["f/bach_soloists-cantatas-01-aria-30-59.mp3", "0/b-30-59.mp3", "c/x-y-02-z-0-29.mp3"]
    rows = [
        ["clip_id", "no voice", "rock", "classical", "mp3_path"],
        ["2", "0", "1", "0", paths[0]],
        ["6", "1", "0", "1", paths[1]],
        ["7", "0", "0", "0", paths[2]],
    ]
    touch(tmp_path, paths)
    text = "".join("\t".join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)
    catalog = catalog_of(tmp_path, text, "annotations_final.csv")
    assert files(catalog, tmp_path) == paths
    assert column(catalog, "tags") == [["rock"], ["no voice", "classical"], []]
    assert column(catalog, "split") == ["test", "train", "validation"]
    assert column(catalog, "artist") == ["bach_soloists", None, "x"]


@pytest.mark.parametrize(
    ("rows", "tags"),
    [
        ("a.mp3,1,1\nb.mp3,0,1\nTotal,1,2", [["Piano", "Sad"], ["Sad"]]),
        ("a.mp3,True,\nb.mp3,False,True", [["Piano"], ["Sad"]]),
        ("a.mp3,1,0\nb.mp3,5,7", [[], []]),
        ("a.mp3,1,1\nb.mp3,1,1", [[], []]),
    ],
)
def test_columns_of_yes_and_no_are_tags(tmp_path, rows, tags):
    assert column(catalog_of(tmp_path, "path,Piano,Sad\n" + rows), "tags") == tags


@pytest.mark.parametrize("is_given", [True, False])
def test_kaggles_gtzan_tables_find_their_clips(tmp_path, is_given):
    audio, clips = tmp_path / "genres_original", ["blues/blues.00000.wav", "rock/rock.00000.wav"]
    touch(audio, clips)
    root, header = str(audio) if is_given else None, "filename,length,tempo,label\n"
    text = header + "blues.00000.wav,661794,120.0,blues\nrock.00000.wav,661794,130.0,rock"
    assert files(catalog_of(tmp_path, text, audio_root=root), audio) == clips
    text = header + "blues.00000.0.wav,66149,120.0,blues\nrock.00000.9.wav,66149,130.0,rock"
    tenths = catalog_of(tmp_path, text, audio_root=root)
    assert files(tenths, audio) == clips
    assert column(tenths, "offset") == pytest.approx([0, 27], abs=0.001)
    assert column(tenths, "duration") == pytest.approx([3, 3], abs=0.001)


@pytest.mark.parametrize("header", [MTG, MTG.replace("\n", "\t\t\n")])
def test_mtg_keeps_every_tag_with_its_family(tmp_path, header):
    rows = "t1\ta\tb\t1/1.mp3\t9\tgenre---rock\tinstrument---piano\tmood/theme---sad\n"
    rows += "t2\ta\tb\t2/2.mp3\t9\tmood/theme---sad\n"
    touch(tmp_path, "1/1.low.mp3 2/2.low.mp3")
    catalog = catalog_of(tmp_path, header + rows, "all.tsv")
    assert files(catalog, tmp_path) == ["1/1.low.mp3", "2/2.low.mp3"]
    assert column(catalog, "genre") == ["rock", None]
    tags = column(catalog, "tags")[0]
    assert tags[0] == "rock"
    assert dict(map(family_and_name, tags)) == {
        "genre": "rock",
        "instrument": "piano",
        "mood/theme": "sad",
    }
    write_table(relative_to(catalog, f"{tmp_path}/ours.csv"), f"{tmp_path}/ours.csv")
    assert read_catalog(tmp_path / "ours.csv") == catalog


@pytest.mark.parametrize(
    "form",
    [
        MTG + "t{n}\ta\tb\t0{n}/10{n}.mp3\t9\tgenre---rock\tgenre---pop\n",
        "t{n}\n",
        "10{n}.wav\n",
        "{n}\t0{n}/10{n}.mp3\n",
        "C:\\sets\\mtg\\0{n}\\10{n}.mp3\r\n",
    ],
)
def test_split_lists_may_be_tables_paths_or_ids(tmp_path, form):
    touch(tmp_path, [f"0{n}/10{n}.low.mp3" for n in range(4)])
    lists = [tmp_path / f"{n}.tsv" for n in range(3)]
    for n, path in enumerate(lists):
        path.write_text(form.format(n=n))
    text = MTG + "".join(f"t{n}\ta\tb\t0{n}/10{n}.mp3\t9\tgenre---rock\n" for n in range(4))
    catalog = catalog_of(tmp_path, text, "all.tsv", split_lists=list(map(str, lists)))
    assert column(catalog, "split") == ["train", "validation", "test", None]


def test_split_lists_tell_albums_apart(tmp_path):
    paths = [f"{album}/CD1/01.mp3" for album in "abcd"]
    for n in range(3):
        (tmp_path / f"{n}.txt").write_text(paths[n])
    lists = [f"{tmp_path}/{n}.txt" for n in range(3)]
    catalog = catalog_of(tmp_path, "\n".join(paths), "all.txt", split_lists=lists)
    assert column(catalog, "split") == ["train", "validation", "test", None]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.m3u8",
            "#EXTM3U\n#EXTINF:1,A - One\nrock/a b.mp3\n#EXTINF:1,x\npop/é.mp3\nrock/a b.mp3",
        ),
        ("a.m3u", "rock\\a b.mp3\r\n.\\pop\\é.mp3\r\n".encode("cp1252")),
        ("a.m3u", "D:\\Music\\rock\\a b.mp3\nD:\\Music\\pop\\é.mp3\nrtsp://radio/live"),
        ("a.m3u", "rock/a%20b.mp3\npop/%C3%A9.mp3"),
        ("a.m3u", "/Users/me/Music/rock/a b.mp3\n/Users/me/Music/pop/e\u0301.mp3"),
        ("a.pls", "[playlist]\nFile1=rock/a b.mp3\nTitle1=One\nFile2=pop/é.mp3\nVersion=2"),
        ("a.txt", "# mine\n./rock/a b.mp3\n\n./pop/é.mp3\n./cover.jpg\n"),
        ("ls.txt", "rock/a b.mp3\naudio\npop/é.mp3"),
        ("a.csv", "folder,file\nrock,a b.mp3\npop,é.mp3"),
        ("a.lst", '"HERE/rock/a b.mp3"\n"HERE/pop/é.mp3"\n'),
        ("a.csv", "Location\nfile://HERE/rock/a%20b.mp3\nfile://localhostHERE/pop/%C3%A9.mp3"),
        ("a.csv", "Location\nfile:///C:/Music/rock/a%20b.mp3\nfile:HERE/pop/%C3%A9.mp3"),
        ("a.jsonl", '{"audio_filepath": "rock/a b.mp3"}\n\n{"audio_filepath": "pop/é.mp3"}\n'),
        ("a.json", json.dumps([{"audio": {"path": song}} for song in SONGS], indent=1)),
        (
            "a.xspf",
            '<playlist xmlns="http://xspf.org/ns/0/"><trackList><track><location>rock/a%20b.mp3'
            "</location></track><track><location>pop/é.mp3</location></track>"
            "</trackList></playlist>",
        ),
    ],
)
def test_lists_of_paths(tmp_path, name, text):
    touch(tmp_path, SONGS)
    text = text.replace("HERE", str(tmp_path)) if isinstance(text, str) else text
    catalog = catalog_of(tmp_path, text, name, label_level=1)
    assert (files(catalog, tmp_path), column(catalog, "genre")) == (SONGS, ["rock", "pop"])


def test_files_of_one_name_are_not_taken_for_one_file(tmp_path):
    touch(tmp_path, "01.mp3")
    for text in ["x/01.mp3", "/x/01.mp3\n/y/01.mp3", "/x/01.mp3\n01.mp3"]:
        assert column(catalog_of(tmp_path, text), "location")[0].endswith("/x/01.mp3")


TITLE = '"Heroes" (Live)'
ITUNES = "Name\tArtist\tGenre\tLocation\r" + TITLE + "\tA\tRock\t{}\rStreamed\tB\tFolk\t\r"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", ITUNES.format("rock/a b.mp3")),
        ("a.txt", ITUNES.format("Macintosh HD:Users:me:rock:a b.mp3")),
        ("a.txt", ITUNES.format("Macintosh HD/Users/me/rock/a b.mp3")),
        (
            "mp3tag.csv",
            "Title;Artist;Genre;Length;Path;Filename;\r\n"
            f"{TITLE};A;Rock;214;D:\\Music\\rock\\;a b.mp3;"
            "\r\nbuild on 01.02.2024 with Mp3tag v3 - the universal Tag editor",
        ),
    ],
)
def test_text_exports_of_itunes_and_mp3tag(tmp_path, said, name, text):
    touch(tmp_path, SONGS)
    catalog = catalog_of(tmp_path, text.encode("utf-16"), name)
    assert files(catalog, tmp_path) == SONGS[:1]
    assert [column(catalog, name) for name in ("title", "artist", "genre")] == [
        [TITLE],
        ["A"],
        ["Rock"],
    ]
    assert "1 row without a file (line 3)" in said[0]


def test_xml_libraries(tmp_path):
    touch(tmp_path, SONGS)
    track = {
        "Name": "One",
        "Genre": "Rock",
        "Location": f"file://localhost{tmp_path}/rock/a%20b.mp3",
    }
    attributes = " ".join(f'{name}="{value}"' for name, value in track.items())
    for text in [
        f"<DJ_PLAYLISTS><COLLECTION><TRACK {attributes}/></COLLECTION></DJ_PLAYLISTS>",
        plistlib.dumps({"Tracks": {"1": track, "2": {"Name": "Streamed"}}}),
    ]:
        catalog = catalog_of(tmp_path, text, "library.xml")
        assert (files(catalog, tmp_path), column(catalog, "genre")) == (SONGS[:1], ["Rock"])
    with pytest.raises(GenreRayError, match="<NML> XML, a format that is not read"):
        catalog_of(tmp_path, "<NML/>", "library.xml")


def test_a_workbook_with_notes_numbers_and_merged_cells(tmp_path):
    rows = [
        ["My tracks"],
        ["ID", "Label", "File", "Start"],
        [7, 1, "a.mp3", 1.5],
        [8, "", "b.mp3", 90],
    ]
    sheets = {"Notes": [["See next sheet"]], "Tracks": [*rows, ["Total", "", 2, 91.5]]}
    write_workbook(tmp_path / "t.xlsx", sheets, merged="B3:B4")
    clean = catalog_of(tmp_path, "id,genre,path,offset\n7,1,a.mp3,1.5\n8,1,b.mp3,90")
    assert read_catalog(tmp_path / "t.xlsx") == clean
    with pytest.raises(GenreRayError, match="not a readable workbook"):
        catalog_of(tmp_path, "path\na.mp3", "t.xlsx")


def test_sheets_named_for_splits_fill_the_split(tmp_path):
    sheets = {"Train": [["Path", "Genre"], ["a.mp3", "x"]], "Test": [["path"], ["b.mp3"]]}
    write_workbook(tmp_path / "t.xlsx", sheets)
    catalog = read_catalog(tmp_path / "t.xlsx", Cataloguing())
    assert (column(catalog, "genre"), column(catalog, "split")) == (["x", None], ["train", "test"])


def test_audio_inside_a_parquet_file_is_refused(tmp_path):
    rows = pa.table({"audio": [{"bytes": b"RIFF", "path": "a.wav"}], "label": [0]})
    tables.write_table(rows, f"{tmp_path}/t.parquet")
    with pytest.raises(GenreRayError, match="holds its audio inside"):
        read_catalog(tmp_path / "t.parquet")
