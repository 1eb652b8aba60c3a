"""Which tags are learned, from which tracks, and how they are dealt into folds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import genre_ray
from genre_ray import Cataloguing, GenreRayError, Splitting, Training
from genre_ray.evaluation.splits import labelled
from genre_ray.training.folds import deal, held_out
from tests.libraries import catalog_of, touch
from tests.signals import chirp, encode

MTG = "TRACK_ID\tARTIST_ID\tALBUM_ID\tPATH\tDURATION\tTAGS\n"
FAMILIES = """path,tags
0.mp3,genre---rock; instrument---piano; mood/theme---sad
1.mp3,genre---Rock; genre---pop
2.mp3,instrument---piano; instrument---drums
3.mp3,rock; pop; mood/theme---happy
4.mp3,
"""


def read(catalog, label="tags", *, testing=False, **settings):
    tracks = catalog.append_column("audio_hash", catalog["id"])
    choice = Training(label=label, **settings).tag_choice
    return labelled(tracks, label, Splitting(), choice=choice, testing=testing)


def names(data):
    return [" ".join(own) for own in data.task.names(data.targets)]


@pytest.mark.parametrize(
    ("settings", "classes", "tracks", "note"),
    [
        ({"tag_family": "genre"}, "pop rock", 3, "4 tags of other families"),
        ({"tag_family": "Mood"}, "mood/theme---happy mood/theme---sad", 2, "2 tracks have no tag"),
        ({"top_tags": 2}, "instrument---piano rock", 4, "4 tags beyond the commonest 2"),
        ({"min_tag_tracks": 2}, "instrument---piano pop rock", 4, "3 tags on fewer than 2"),
        ({"tag_family": "genre,mood/theme", "top_tags": 2}, "pop rock", 3, "2 tags beyond"),
    ],
)
def test_tags_are_chosen_and_the_rest_counted(tmp_path, settings, classes, tracks, note):
    data = read(catalog_of(tmp_path, FAMILIES), **settings)
    assert (data.task.classes, len(data.targets)) == (classes.split(), tracks)
    assert data.targets.any(1).all()
    assert data.notes[0] == "1 tracks have no tags and are left out."
    assert note in " ".join(data.notes)


@pytest.mark.parametrize(
    ("table", "label", "expected"),
    [
        ("genre/rock|pop/rock/jazz", "tags", ["pop rock", "rock", "jazz"]),
        ("genre/rock|pop/rock/jazz", "genre", ["pop rock", "rock", "jazz"]),
        ("genre,tags/rock|pop,loud/rock,loud/pop,", "genre", ["pop rock", "rock", "pop"]),
        ("genre,tags/rock|pop,loud/rock,loud/pop,", "tags", ["loud pop rock", "loud rock", "pop"]),
        ("genre,tags/rock,loud|sad/pop,sad/,sad", "tags", ["loud sad", "sad", "sad"]),
        ("genre,tags/rock,rock|punk/,pop|rock/pop,pop", "genre", ["punk rock", "pop rock", "pop"]),
        ("genre,genres/x,rock|punk/y,pop", "genre", ["punk rock", "pop"]),
        ('moods/"sad, Calm"/calm|calm/None/calm', "Moods", ["calm sad", "calm", "calm"]),
        ("key/C|G/G", "key", ["C G", "G"]),
        ("piano,voice/1,1/0,1/0,0", "tags", ["piano voice", "voice"]),
    ],
)
def test_any_column_is_read_as_tags(tmp_path, table, label, expected):
    header, *rows = table.split("/")
    text = "\n".join([f"path,{header}", *(f"{n}.mp3,{row}" for n, row in enumerate(rows))])
    assert names(read(catalog_of(tmp_path, text), label, multi_label=True)) == expected


def test_tags_come_from_the_files_own_genre_fields(tmp_path):
    for name, genre in {"a": "Rock; Pop", "b": "Rock", "c": ""}.items():
        path = tmp_path / f"{name}.mp3"
        encode(path, chirp(0.3, 44100), 44100, "libmp3lame", metadata={"genre": genre})
    catalog = genre_ray.read_catalog(tmp_path, Cataloguing(genre_from_tags=True))
    assert names(read(catalog)) == ["Pop Rock", "Rock"]


def test_one_label_points_to_several(tmp_path):
    catalog = catalog_of(tmp_path, "path,genre,mood\na.mp3,rock|pop,x|y\nb.mp3,rock,x\nc.mp3,pop,y")
    assert "1 tracks have several genres" in read(catalog, "genre").notes[0]
    assert "--label tags" in read(catalog, "genre").notes[0]
    assert "--label mood --multi-label" in read(catalog, "mood").notes[0]


@pytest.mark.parametrize(
    ("cells", "settings", "cause"),
    [
        (["a|b", "a"], {"label": "genre"}, "--label tags learns them all"),
        (["a|b", "a"], {"tag_family": "mood"}, "no tag is of the family 'mood'; there are genre"),
        (["a|b", "a"], {"min_tag_tracks": 2}, "1 usable tags"),
        (["", ""], {}, "--genre-from-tags"),
        (["|".join(f"t{n}" for n in range(2001))], {}, "2,001 tags, and 2,000 is the most"),
    ],
)
def test_what_cannot_be_learned_is_refused_before_any_audio_is_read(
    tmp_path, cells, settings, cause
):
    rows = (f"{n}.mp3,{cell}" for n, cell in enumerate(cells))
    catalog_of(tmp_path, "\n".join(["path,tags", *rows]))
    touch(tmp_path, "0.mp3 1.mp3")
    training = Training(**{"label": "tags"} | settings)
    with pytest.raises(GenreRayError, match=cause):
        genre_ray.run(tmp_path / "tracks.csv", out=tmp_path / "out", training=training)
    assert not (tmp_path / "out/cache/features").exists()


def test_settings_that_do_not_suit_the_labels_are_refused(tmp_path):
    with pytest.raises(ValidationError, match="--top-tags needs --label tags"):
        Training(top_tags=5)
    with pytest.raises(ValidationError, match="hmm-forest cannot learn several"):
        genre_ray.evaluate(
            "nowhere", out=tmp_path, training=Training(label="tags"), compare=["hmm-forest"]
        )


def test_mtgs_split_files_decide_the_tracks_and_the_tags(tmp_path):
    def table(rows):
        return MTG + "".join(f"t{n}\ta{n}\tb\t0{n}/{n}.mp3\t9\t{tags}\n" for n, tags in rows)

    both, rock = "genre---rock\tgenre---pop", "genre---rock"
    parts = [[(0, both), (1, rock)], [(2, both)], [(3, both), (4, rock)]]
    lists = [tmp_path / f"{number}.tsv" for number in range(3)]
    for path, rows in zip(lists, parts, strict=True):
        path.write_text(table(rows))
    whole = table([(n, f"{tags}\tgenre---ska") for rows in parts for n, tags in rows] + [(5, rock)])
    data = read(
        catalog_of(tmp_path, whole, "all.tsv", split_lists=list(map(str, lists))), testing=True
    )
    (fold,) = data.folds()
    assert names(data) == ["pop rock", "rock", "pop rock", "pop rock", "rock"]
    assert [part.tolist() for part in fold] == [[0, 1, 2], [False, False, True], [3, 4]]


def test_magnatagatunes_split_is_followed_with_its_commonest_tags(tmp_path):
    flags = ["1\t1\t0", "0\t1\t0", "0\t0\t1", "1\t0\t0", "1\t1\t0", "0\t0\t0"]
    rows = (
        f"{n}\t{own}\t{folder}/artist{n}-album-01-title-0-29.mp3"
        for n, (own, folder) in enumerate(zip(flags, "0abcdf", strict=True))
    )
    text = "\n".join(["clip_id\tguitar\tno voice\tharp\tmp3_path", *rows])
    data = read(catalog_of(tmp_path, text), top_tags=2, testing=True)
    (fold,), ids = data.folds(), np.array(data.tracks["id"].to_pylist(), int)
    assert data.task.classes == ["guitar", "no voice"]
    assert (ids[fold.rest].tolist(), ids[fold.test].tolist()) == ([0, 1, 3], [4])


def test_the_real_mtg_tables_87_genres_miss_few_folds(shared):
    catalog = genre_ray.read_catalog(shared / "jamendo" / "mtg-genre-test.tsv")
    data = read(catalog, testing=True)
    assert data.targets.shape == (len(catalog), 87)
    by_chance = np.random.default_rng(0).permutation(len(catalog))[data.groups] % 10
    missed, chance = (
        sum((~data.targets[test].any(0)).sum() for test in tests)
        for tests in ([fold.test for fold in data.folds()], by_chance == np.arange(10)[:, None])
    )
    assert missed < 0.5 * chance


def test_a_tag_of_one_artist_is_left_out_and_artists_stay_together(tmp_path):
    rows = (f"{n}.mp3,x{n // 2},{'ab'[n % 2]}{'|own' * (n < 2)}" for n in range(40))
    data = read(catalog_of(tmp_path, "\n".join(["path,artist,tags", *rows])), testing=True)
    assert (data.task.classes, data.splitting.split) == (["a", "b"], "artist")
    assert "1 tag with one artist" in data.notes[0]
    artists = data.tracks["artist"].to_numpy()
    assert all(set(artists[f.rest]).isdisjoint(artists[f.test]) for f in data.folds())


@given(st.integers(0, 1000), st.integers(2, 10))
def test_folds_keep_groups_whole_and_spread_rare_tags_better_than_chance(seed, count):
    random = np.random.default_rng(seed)
    groups = random.integers(200, size=500)
    tags = (random.random((200, 12)) < np.geomspace(0.03, 0.5, 12))[groups]
    tags &= random.random(tags.shape) < 0.8

    def unevenness(fold):
        shares = np.eye(count)[fold].T @ tags / tags.sum(0).clip(1)
        return shares.std(0).mean()

    fold = deal(tags, groups, count, seed)
    assert len(set(zip(groups, fold, strict=True))) == len(set(groups))
    assert np.abs(np.bincount(fold) * count / 500 - 1).max() < 0.2
    by_chance = [unevenness(random.permutation(200)[groups] % count) for _ in range(10)]
    assert unevenness(fold) < 0.7 * np.mean(by_chance)
    held = held_out(tags, groups, seed=seed)
    assert 0.07 < held.mean() < 0.15
    assert set(groups[held]).isdisjoint(groups[~held])
    assert (tags[~held].any(0) == tags.any(0)).all()


def test_a_trial_whose_test_tracks_all_have_the_same_tags_is_not_made(tmp_path):
    rows = (f"{n}.mp3,a{n // 3},{'rock;pop' if n // 3 % 2 else 'jazz'}" for n in range(24))
    assert read(catalog_of(tmp_path, "\n".join(["path,artist,tags", *rows]))).trial() == []
