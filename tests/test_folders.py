import os

import pyarrow as pa
import pytest

from genre_ray import Cataloguing, GenreRayError, read_catalog, storage
from genre_ray.corpus import tables
from genre_ray.corpus.sources import read_catalogs
from genre_ray.storage import outputs
from tests.libraries import column, touch
from tests.signals import chirp, encode

# Each track is "path", "path=genre" or "path=genre@split", less its ".mp3".
LAYOUTS = {
    "flat": "a b",
    "genres": "pop/x/a=pop rock/b=rock",
    "own classes": "cello/a=cello oboe/b=oboe oboe/extra/c=oboe",
    "letters": "a/x=a b/y=b",
    "wrappers": "archive/Data/genres_original/blues/a=blues archive/Data/genres_original/pop/b=pop",
    "stray": "genres/folk/b=folk genres/rock/a=rock intro",
    "gtzan names": "clips_v2/blues.00000=blues clips_v2/pop.00001=pop",
    "one class": "rock/a=rock rock/b=rock",
    "one class, one artist": "rock/Queen/a=rock",
    "one container": "data/a data/b",
    "split only": "train/a=@train test/b=@test",
    "flat test": "train/rock/a=rock@train train/folk/b=folk@train test/c=@test",
    "flat test, in a folder": "train/x/a=x@train train/y/b=y@train test/unknown/c=@test",
    "other names": "Training/x/a=x@train DEV/y/b=y@validation Test_Set/x/c=x@test",
    "prefixed": "nsynth-train/audio/a=@train nsynth-valid/audio/b=@validation",
    "eval": "train/x/a=x@train eval/y/b=y@test",
    "eval and test": "train/x/a=x@train eval/y/b=y@validation test/y/c=y@test",
    "only train": "set/train/x/a=x@train set/train/y/b=y@train",
    "uneven wrappers": "train/wav/x/a=x@train train/wav/y/b=y@train val/x/c=x@validation",
    "split below genre": "pop/train/a=pop@train pop/test/b=pop@test rock/train/c=rock@train",
    "beside a split": "train/x/a=x@train test/y/b=y@test extra/c",
    "more beside a split": "train/a=@train test/b=@test extra/c misc/d other_stuff/e",
    "songs to try": "genres/x/a=x genres/y/b=y test/c=@test",
    "deep": "train/rock/A/One/a=rock@train train/pop/B/Two/b=pop@train test/pop/C/3/c=pop@test",
    "the band Train": "rock/Train/a=rock pop/Abba/b=pop pop/Dev/c=pop pop/E/e=pop",
    "the class train": "dog/a=dog rain/b=rain train/c=train",
    "the class music": "music/a=music speech/b=speech",
    "sub-genres": "rock/punk/a=rock rock/metal/b=rock electronic/house/c=electronic",
    "folds": "fold1/x/a=x fold2/y/b=y",
    "unlabelled": "labelled/x/a=x labelled/y/b=y unlabeled/c",
    "fma": "000/000002 000/000005 001/001039",
    "mtg": "00/100.low 14/214.low 05/5.low",
    "dots": "rock/...And_More/a=rock rock/.38_Special/b=rock pop/...Baby=pop",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    expected = {}
    for track in LAYOUTS[layout].split():
        path, _, meaning = track.partition("=")
        genre, _, split = meaning.partition("@")
        expected[path + ".mp3"] = (genre or None, split or None)
    touch(tmp_path, [*expected, "Makefile", "docs/cover.JPG", "__MACOSX/pop/a.mp3", ".git/x"])
    found = read_catalog(tmp_path)
    meanings = zip(column(found, "genre"), column(found, "split"), strict=True)
    assert dict(zip(column(found, "id"), meanings, strict=True)) == expected


@pytest.mark.parametrize(
    ("paths", "readings"),
    [
        (
            ["Abba/Arrival/a", "Daft Punk/Discovery/b"],
            "1 .* Abba, Daft Punk; .* 2 .* Arrival, Disc",
        ),
        (["Abba - Arrival/01 Tiger", "Queen - Jazz/02 - Fun"], "1 .* Abba - Arrival"),
        (["Abba/Hits/a", "Queen/Hits/b"], "1 .* Abba, Queen; or"),
        (["rock/Abba/a", "rock/Queen/b"], "2 .* Abba, Queen; .* 1 .* rock"),
        (["genres/pop/a", "genres/rock/b", "extras/c"], "1 .* extras, genres; .* 2 .* pop, rock"),
        (["sad/pop/a", "sad/rock/b", "calm/pop/c", "calm/rock/d"], "calm, sad; .* pop, rock"),
        (["train/Abba/One/a", "test/Queen/Two/b"], "2 .* Abba, Queen; .* 3 .* One, Two"),
        (["0/artist-album-01", "f/other-album-02"], "1 .* 0, f; .* --label-level 0 or a table"),
    ],
)
def test_two_plausible_readings_stop_only_what_needs_labels(tmp_path, said, paths, readings):
    touch(tmp_path, [path + ".mp3" for path in paths])
    with pytest.raises(GenreRayError, match=readings):
        read_catalog(tmp_path)
    assert column(read_catalogs([tmp_path]), "genre") == [None] * len(paths)
    assert not said
    assert len(read_catalog(tmp_path, Cataloguing(genre_from_tags=True))) == len(paths)
    for level in range(4):
        names = [[None, *path.split("/")[:-1], None, None][level] for path in sorted(paths)]
        assert column(read_catalog(tmp_path, Cataloguing(label_level=level)), "genre") == names


def test_a_split_is_kept_when_the_level_is_given(tmp_path):
    touch(tmp_path, "test/7/b.mp3 train/3/a.mp3")
    catalog = read_catalog(tmp_path, Cataloguing(label_level=2))
    assert (column(catalog, "genre"), column(catalog, "split")) == (["7", "3"], ["test", "train"])


def test_what_was_understood_is_said(place, said):
    touch(
        place,
        ["Hip-Hop/a.mp3", "Hip-Hop/b.FLAC", "hip hop/no-extension", "hiphop/.hack Sign/c.mp3"],
    )
    touch(place, "Hip_Hop/d.mp3 intro.mp3 ._intro.mp3 .cache/a.mp3 .cache/b.mp3 all.m3u")
    touch(place, "folk/README.mp3")
    storage.write(f"{place}/folk/notes.v2", b"one\ntwo\n")
    read_catalog(place)
    assert said == [
        f"Passed over in {place}: 2 hidden (._intro.mp3, .cache); "
        "2 not audio (all.m3u, folk/notes.v2)",
        f"{place}: 7 tracks, 2 classes (Hip-Hop: 5, folk: 1), 1 unlabelled",
        "  Joined spellings: 'Hip-Hop' (also 'Hip_Hop', 'hip hop', 'hiphop')",
    ]


def test_our_own_markers_and_drafts_stay_hidden(place):
    touch(place, ".0123abcd.part .genre-ray-urls/1.mp3.url")
    outputs.claim(place, "extract")
    assert not list(storage.walk(place))


@pytest.mark.parametrize("link", ["train/jazz", "test", "train/R.n.B"])
def test_a_dead_link_where_a_class_would_be_stops_what_needs_labels(tmp_path, said, link):
    touch(tmp_path, "train/rock/a.mp3 train/pop/b.mp3")
    (tmp_path / link).symlink_to("/media/unplugged")
    with pytest.raises(GenreRayError, match=f"{link} is a dead link"):
        read_catalog(tmp_path)
    assert len(read_catalog(tmp_path, needs_labels=False)) == 2
    assert said[-1].endswith(f"1 dead link ({link})")


def test_other_dead_links_and_unreadable_folders_are_named(tmp_path, said, monkeypatch):
    touch(tmp_path, "rock/a.mp3 pop/b.mp3 pop/locked/c.mp3 lost+found/x")
    (tmp_path / "gone.mp3").symlink_to("nowhere")
    listdir = os.listdir

    def refusing(path):  # permissions do not bind root, who runs some test machines
        if path.endswith(("locked", "found")):
            raise PermissionError(path)
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refusing)
    assert len(read_catalog(tmp_path)) == 2
    assert "1 dead link (gone.mp3); 1 unreadable (pop/locked)" in said[0]


def test_hugging_face_metadata_gives_the_labels(place):
    touch(place, "data/a.mp3 data/b.mp3 data/unlisted.mp3")
    storage.write(f"{place}/metadata.csv", b"file_name,genre\ndata/a.mp3,rock\ndata/b.mp3,folk\n")
    catalog = read_catalog(place)
    assert column(catalog, "id") == ["data/a.mp3", "data/b.mp3", "data/unlisted.mp3"]
    assert column(catalog, "genre") == ["rock", "folk", None]


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".parquet"])
def test_each_split_may_have_its_own_metadata(tmp_path, ending):
    for split, label in [("test", 0), ("train", 1)]:
        touch(tmp_path, f"data/{split}/a.mp3")
        rows = pa.table({"file_name": ["a.mp3"], "label": [label], "mood": ["sad"]})
        tables.write_table(rows, f"{tmp_path}/data/{split}/metadata{ending}")
    rows = read_catalog(tmp_path).select(["id", "genre", "split", "mood"]).to_pylist()
    assert [list(row.values()) for row in rows] == [
        ["data/test/a.mp3", "0", "test", "sad"],
        ["data/train/a.mp3", "1", "train", "sad"],
    ]


@pytest.mark.parametrize(
    "text", ["file_name,caption\npop/b.mp3,x", "name,year\nx,1", "path\nq.mp3"]
)
def test_metadata_without_labels_leaves_them_to_the_folders(tmp_path, text):
    touch(tmp_path, "pop/b.mp3 rock/a.mp3")
    (tmp_path / "metadata.csv").write_text(text)
    assert column(read_catalog(tmp_path), "genre") == ["pop", "rock"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("set.zip", b"PK\3\4"), ("Makefile", b"all:\n"), ("model.bin", bytes(range(256)) * 9)],
)
def test_a_file_that_is_not_audio_is_refused_by_name(tmp_path, said, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(GenreRayError, match=f"{name} is not audio"):
        read_catalog(tmp_path / name)
    encode(tmp_path / "a.mp3", chirp(1, 44100), 44100, "libmp3lame")
    song = (tmp_path / "a.mp3").rename(tmp_path / "song.odd")
    assert column(read_catalogs([tmp_path / name, song]), "id") == [str(song)]
    assert said[-1].endswith(name)
