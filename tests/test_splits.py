import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.model_selection import StratifiedGroupKFold

from genre_ray import GenreRayError, Splitting
from genre_ray.classifiers.intervals import accuracy_interval, paired_difference
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.classifiers.task import HeldOut
from genre_ray.evaluation.splits import labelled
from genre_ray.training.folds import deal


def tracks(count=60, **columns):
    names = [str(number) for number in range(count)]
    plain = {
        "id": names,
        "location": names,
        "audio_hash": names,
        "genre": ["a", "b", "c"] * (count // 3),
    }
    filled = plain | {"artist": [None] * count, "album": [None] * count} | columns
    return pa.table({name: pa.array(values, pa.string()) for name, values in filled.items()})


@given(st.integers(0, 1000), st.sampled_from(["random", "artist", "holdout"]), st.integers(2, 10))
def test_nothing_that_belongs_together_straddles_a_split(seed, split, count):
    random = np.random.default_rng(seed)
    columns = {
        "artist": random.integers(60, size=90),
        "location": random.integers(400, size=90),
        "audio_hash": random.integers(400, size=90),
    }
    data = labelled(
        tracks(90, **{k: v.astype(str) for k, v in columns.items()}),
        "genre",
        Splitting(split=split, folds=count, seed=seed),
    )
    folds = data.folds()
    for fold in folds:
        parts = [fold.rest[~fold.is_validation], fold.rest[fold.is_validation], fold.test]
        assert sorted(np.concatenate(parts)) == list(range(90))
        for name in ["location", "audio_hash", *(["artist"] * (split == "artist"))]:
            assert sum(len(set(columns[name][part])) for part in parts) == len(set(columns[name]))
    if split != "holdout":
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(90))


def test_random_folds_are_stratified_and_seeded():
    first, again, other = (labelled(tracks(), "genre", Splitting(seed=seed)) for seed in (0, 0, 1))
    assert all(
        np.bincount(first.targets[fold.test]).tolist() == [2, 2, 2] for fold in first.folds()
    )
    tests = [data.folds()[0].test.tolist() for data in (first, again, other)]
    assert tests[0] == tests[1] != tests[2]
    assert "no artist is known" in first.notes[0]


@given(st.integers(0, 1000), st.integers(2, 10), st.integers(2, 12), st.booleans())
def test_artists_are_dealt_as_scikit_learn_deals_them(seed, count, classes, one_genre_each):
    random = np.random.default_rng(seed)
    artists = random.integers(150, size=400)
    labels = artists % classes if one_genre_each else random.integers(classes, size=400)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    fold = deal(labels, artists, count, seed)
    for number, (_, held) in enumerate(splitter.split(labels, labels, artists)):
        np.testing.assert_array_equal(np.flatnonzero(fold == number), held)


def test_a_tiny_set_gets_fewer_folds_by_default():
    assert len(labelled(tracks(6), "genre", Splitting()).folds()) == 6


def test_irregular_labels_get_a_stated_treatment():
    genre = ["a"] * 30 + ["A"] * 2 + ["b"] * 22 + ["few"] * 3 + ["lone", None, None]
    artist = [None, *map(str, range(59))]
    data = labelled(tracks(genre=genre, artist=artist), "Genre", Splitting())
    assert (data.task.classes, data.splitting.split) == (["a", "b", "few"], "artist")
    assert data.notes == [
        "2 tracks have no genre and are left out.",
        "1 tracks have no artist; each counts as its own.",
        "1 tracks are of classes with one artist (lone) and are left out.",
        "Too few artists to be in every fold: few.",
    ]


@pytest.mark.parametrize(("albums", "split"), [(4, "album"), (1, "random")])
def test_artist_classification_keeps_albums_together_if_it_can(albums, split):
    table = tracks(artist=list("xyz") * 20, album=[str(n // 3 % albums) for n in range(60)])
    data = labelled(table, "artist", Splitting(folds=4))
    assert data.splitting.split == split
    assert any("do not keep albums together" in note for note in data.notes) == (split == "random")


def test_given_lists_are_followed_except_for_copies_of_test_tracks():
    split = ["Train"] * 30 + ["valid"] * 12 + ["test"] * 12 + [None] * 6
    data = labelled(
        tracks(split=split, audio_hash=["50", *map(str, range(1, 60))]),
        "genre",
        Splitting(split="given"),
    )
    (fold,) = data.folds()
    ids = np.array(data.tracks["id"].to_pylist(), int)
    assert ids[fold.rest].tolist() == list(range(1, 42))
    assert ids[fold.rest[fold.is_validation]].tolist() == list(range(30, 42))
    assert ids[fold.test].tolist() == list(range(42, 54))
    assert "1 tracks are copies or other parts of test recordings" in data.notes[-1]


@pytest.mark.parametrize(
    ("parts", "split", "tested", "note"),
    [
        (("train", "test"), "given", 30, "own split is followed"),
        (("Training", "val"), "given", 30, "own split is followed"),
        (("train", None), "artist", 60, "not followed: a given split needs"),
        (("A", "B"), "artist", 60, "not followed: split 'a' is none of"),
    ],
)
def test_auto_follows_a_split_column_or_says_why_not(parts, split, tested, note):
    table = tracks(split=np.repeat(parts, 30).tolist(), artist=[str(n % 55) for n in range(60)])
    data = labelled(table, "genre", Splitting())
    assert (data.splitting.split, sum(len(fold.test) for fold in data.folds())) == (split, tested)
    assert note in data.notes[0]
    assert len(data.whole().rest) == tested
    assert ("5 of 30 test tracks are by artists" in data.notes[-1]) == (split == "given")


def test_guests_join_their_hosts_and_unknown_artists_stand_alone():
    credits = ["Ann Lee", "Ann Lee feat. Bo Ray", "bo ray; Cy Fox", "Cy Fox", "Di Orr", "Ed Poe"]
    data = labelled(tracks(artist=credits + ["Unknown Artist"] * 54), "genre", Splitting())
    assert data.groups[:6].tolist() == [0, 0, 0, 0, 1, 2]
    assert len(set(data.groups[6:])) == 54
    assert "54 tracks have no artist" in data.notes[0]
    named = tracks(artist=["x", "y", "[unknown]"] * 20)
    assert labelled(named, "artist", Splitting()).task.classes == ["x", "y"]


def test_guests_do_not_chain_a_catalogue_into_one_fold():
    hosts = [f"Host No{n // 10}" for n in range(600)]
    credits = [h + f" feat. Host No{n // 10 + 1}" * (n % 10 == 0) for n, h in enumerate(hosts)]
    data = labelled(tracks(600, artist=credits), "genre", Splitting())
    assert data.splitting.split == "artist"
    assert np.bincount(data.groups).max() <= 11
    assert "Joint credits link 600 tracks" in data.notes[0]


def test_the_headline_shows_what_guessing_gets_and_balance_where_classes_are_uneven():
    def headline(truth):
        every, always_a = np.arange(100), np.tile([0.9, 0.1], (100, 1))
        held_out = HeldOut(every, every % 2, truth, every, always_a, None, [], 0)
        return SingleLabel(["a", "b"]).metrics(held_out)["headline"]

    uneven, even = headline(np.arange(100) // 95), headline(np.arange(100) % 2)
    assert uneven.startswith("95.0% of 100 tracks right")
    assert "always guessing a gets 95.0%. Balanced accuracy is 50.0%" in uneven
    assert even.endswith("always guessing a gets 50.0%")


@pytest.mark.parametrize(
    ("table", "label", "splitting", "cause"),
    [
        (tracks(), "mood", {}, "no column 'mood'"),
        (tracks(), "album", {}, "album is empty"),
        (tracks(genre=["a"] * 60), "genre", {}, "1 usable classes"),
        (tracks(), "genre", {"split": "artist"}, "needs artists"),
        (tracks(), "genre", {"split": "given"}, "needs a split column"),
        (tracks(6), "genre", {"folds": 10}, "lower --folds"),
    ],
)
def test_an_impossible_split_names_the_cause(table, label, splitting, cause):
    with pytest.raises(GenreRayError, match=cause):
        labelled(table, label, Splitting(**splitting)).folds()


def test_scores_agree_with_scikit_learn_and_scipy():
    from sklearn import metrics

    random = np.random.default_rng(0)
    truth, probabilities = random.choice(3, 200, p=[0.6, 0.3, 0.1]), random.dirichlet([1] * 3, 200)
    every = np.arange(200)
    held_out = HeldOut(every, every % 2, truth, every, probabilities, None, [], 0)
    ours, predicted = SingleLabel(list("abc")).metrics(held_out), probabilities.argmax(1)
    assert ours["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(truth, probabilities))
    assert ours["confusion"] == metrics.confusion_matrix(truth, predicted).tolist()
    precision = metrics.precision_score(truth, predicted, average=None)
    assert [row["precision"] for row in ours["classes"].values()] == pytest.approx(precision)
    wilson = binomtest(int((predicted == truth).sum()), 200).proportion_ci(method="wilson")
    assert ours["interval"] == pytest.approx(wilson, abs=1e-3)


def test_intervals_cover_the_truth_when_artists_are_alike():
    random, groups = np.random.default_rng(0), np.arange(400) // 8
    covered = []
    for _ in range(400):
        first, second = (random.random(400) < random.beta(1.4, 0.6, 50)[groups] for _ in range(2))
        low, high = accuracy_interval(first, groups)
        least, most = paired_difference(first, second, groups)["difference_interval"]
        covered.append([low < 0.7 < high, least < 0 < most])
    assert np.mean(covered, 0) == pytest.approx([0.95, 0.95], abs=0.03)
