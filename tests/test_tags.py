"""Several labels a track, through every method, command and estimator."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy.sparse import csr_array
from sklearn import metrics
from sklearn.model_selection import cross_val_score

import genre_ray
from genre_ray import GenreRayError, Splitting, TrackClassifier, Training
from genre_ray.classifiers.methods import METHODS
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.workflows.synthetic import compose
from tests.frames import built, fitted, on_workers, probabilities, tagged
from tests.libraries import with_tags

ABLE = [name for name in METHODS.names() if METHODS[name].learns_tags]
SMALL = {"layers": (16,), "epochs": 3}
SVM = {"label": "tags", "method": "scattering-svm"}


def brief(method):
    options = {"layers": (16,), "epochs": 12, "batch": 64}
    return {name: options[name] for name in options.keys() & METHODS[method].model_fields}


@pytest.fixture(scope="module")
def source(music, tmp_path_factory):
    table = with_tags(music, tmp_path_factory.mktemp("tagged") / "tracks.csv")
    return genre_ray.extract(table, out=table.parent / "features").uri


@pytest.fixture(scope="module")
def finished(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    training = Training(label="tags", **SMALL)
    genre_ray.run(source, out=out, training=training, splitting=Splitting(folds=3))
    return out


@pytest.mark.parametrize("method", ABLE)
def test_every_method_learns_calibrated_tags_and_keeps_them_when_saved(method):
    data = tagged(260)
    training, test = data.take(np.arange(180)), data.take(np.arange(180, 260))
    classifier = fitted(training, method, **brief(method))
    shares = probabilities(classifier, test)
    assert metrics.roc_auc_score(test.targets, shares) > 0.9
    assert metrics.f1_score(test.targets, classifier.decide(shares), average="macro") > 0.7
    np.testing.assert_allclose(shares.mean(0), test.targets.mean(0), atol=0.12)

    loaded = built(data, method, **brief(method))
    loaded.load_state_dict(classifier.state_dict())
    again = probabilities(loaded.eval().requires_grad_(False), test)
    np.testing.assert_array_equal(again, shares)
    np.testing.assert_array_equal(loaded.thresholds, classifier.thresholds)
    assert loaded.thresholds.shape == (4,)


@pytest.mark.parametrize("method", ["texture-net", "sae-dnn", "fft-dnn"])
def test_the_number_of_workers_changes_nothing(method):
    data = tagged(100)

    def work(workers):
        return fitted(data, method, checkpointer=Checkpointer(workers), **SMALL)

    alone, together = (on_workers(size, work)[0] for size in (1, 3))
    np.testing.assert_allclose(probabilities(together, data), probabilities(alone, data), atol=2e-3)
    np.testing.assert_allclose(together.thresholds, alone.thresholds, atol=2e-3)


@pytest.mark.parametrize("method", ["texture-net", "scattering-svm", "dnn-forest"])
def test_calibration_does_not_trust_what_was_only_memorised(method):
    data = tagged(300)
    data = replace(data, targets=np.random.default_rng(0).permutation(data.targets))
    training, test = data.take(np.arange(200)), data.take(np.arange(200, 300))
    shares = probabilities(fitted(training, method, **brief(method)), test)
    assert abs(metrics.roc_auc_score(test.targets, shares) - 0.5) < 0.1
    guessing = np.square(training.targets.mean(0) - test.targets).mean()
    assert np.square(shares - test.targets).mean() < 1.06 * guessing


def test_a_run_leaves_figures_that_its_predictions_bear_out(finished):
    figures = json.loads((finished / "metrics.json").read_text())
    table, tags = pd.read_parquet(finished / "predictions.parquet"), list(figures["classes"])
    truth, decided = (
        [[tag in own for tag in tags] for own in table[name]] for name in ("label", "predicted")
    )
    shares = table[[f"p_{tag}" for tag in tags]]
    assert (figures["tracks"], figures["split"]) == (47, "artist")
    assert "1 tracks have no tags and are left out." in figures["notes"]
    assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, shares))
    assert figures["pr_auc"] == pytest.approx(metrics.average_precision_score(truth, shares))
    assert figures["f1"] == pytest.approx(metrics.f1_score(truth, decided, average="macro"))
    assert figures["roc_auc"] > 0.8
    assert table.groupby("artist")["fold"].nunique().max() == 1
    assert genre_ray.load_model(finished).record["score"]["pr_auc"] == figures["pr_auc"]
    page = (finished / "report.html").read_text()
    assert "&lt;b&gt;$dark$" in page
    assert "<b>" not in page


def test_predict_gives_the_tags_over_their_thresholds(finished, other_music, command):
    songs = [Path(other_music).parent / f"{style}/4-0.flac" for style in ("techno", "chamber")]
    Path("bad.mp3").write_text("no audio")
    printed = command("predict", finished, *songs, "bad.mp3", "--json").out
    *good, bad = map(json.loads, printed.splitlines())
    model = genre_ray.load_model(finished)
    limits = dict(zip(model.classes, model.classifier.thresholds, strict=True))
    for row, found in zip(good, model.predict(songs), strict=True):
        assert set(row["tags"]) == {tag for tag in limits if row[f"p_{tag}"] > limits[tag]}
        assert row["tags"] == found.label == sorted(row["tags"], key=lambda t: -row[f"p_{t}"])
    assert ["instrument---drums" in row["tags"] for row in good] == [True, False]
    assert (bad["tags"], bad["p_techno"]) == (None, None)
    assert "instrument---drums" in command("predict", finished, songs[0]).out
    assert genre_ray.predict(finished, songs, threshold=1)["tags"].to_pylist() == [[], []]


def test_a_timeline_follows_the_tags_and_draws_them(finished, tmp_path):
    parts = [compose(style, artist=1, piece=9, seconds=40) for style in ("chamber", "techno")]
    song, plot = tmp_path / "song.flac", tmp_path / "song.png"
    soundfile.write(song, np.concatenate([*parts, np.zeros(10 * 22050)]), 22050)
    rows = genre_ray.predict(finished, song, plot=str(plot)).to_pylist()
    first, last, silent = rows[0], rows[15], rows[-1]
    assert "instrument---strings" in set(first["tags"]) - set(last["tags"])
    assert "instrument---drums" in set(last["tags"]) - set(first["tags"])
    assert "instrument---drums" in set(last["segment_tags"]) - set(first["segment_tags"])
    assert (silent["outcome"], silent["tags"], silent["p_techno"]) == ("silent", None, None)

    # Each half of the song is blue in lanes where the other is not.
    blue = np.isclose(imread(plot)[..., :3], to_rgb("C0"), atol=0.01).all(2)
    lit = np.flatnonzero(blue.any(0))
    early, late = blue[:, lit[0] + 5], blue[:, lit[-1] - 5]
    assert min((early & ~late).sum(), (late & ~early).sum()) > 10


def test_predicted_tags_can_be_read_as_a_catalogue(finished, other_music, tmp_path):
    folder = Path(other_music).parent / "techno"
    table = genre_ray.predict(finished, folder, out=tmp_path / "tags.csv")
    assert genre_ray.read_catalog(tmp_path / "tags.csv")["tags"] == table["tags"]


def test_test_tracks_have_no_say_in_probabilities_or_thresholds(music, tmp_path):
    table = pd.read_csv(with_tags(music, tmp_path / "tracks.csv"))
    is_test = table["artist"].str.endswith("3")
    table["split"], models = np.where(is_test, "test", "train"), []
    for name in ("a", "b"):
        table.to_csv(tmp_path / "tracks.csv", index=False)
        resources = genre_ray.Resources(cache=str(tmp_path / "cache"))
        options = {"training": Training(**SVM), "resources": resources}
        models.append(genre_ray.finetune(tmp_path / "tracks.csv", out=tmp_path / name, **options))
        table.loc[is_test, "tags"] = table["tags"][is_test].to_numpy()[::-1]
    first, second = (model.classifier.state_dict() for model in models)
    assert all(first[name].equal(second[name]) for name in first)
    assert models[0].record["score"]["roc_auc"] > models[1].record["score"]["roc_auc"] + 0.3


def test_any_column_is_compared_on_the_same_folds(source, command):
    words = ["--label", "moods", "--multi-label", "--folds", 2, "--out", "out"]
    methods = ["--method", "scattering-svm", "--compare", "texture-net"]
    assert "PR-AUC" in command("evaluate", source, *words, *methods).out
    figures = json.loads(Path("out/metrics.json").read_text())
    (other,) = figures["comparison"]
    assert list(figures["classes"]) == list(other["classes"]) == ["calm", "fast", "warm"]
    assert other["difference"] == pytest.approx(figures["pr_auc"] - other["pr_auc"])
    refusal = command("evaluate", source, "--label", "moods", "--out", "out", status=1).err
    assert "is for --label moods --multi-label" in refusal


def test_the_estimator_takes_a_multi_hot_y():
    data = tagged(90)
    X, y = data.tracks.mapped(lambda track: track[0]), data.targets.astype(int)
    classifier = TrackClassifier("scattering-svm")
    assert cross_val_score(classifier, X, y, cv=2, scoring="average_precision").min() > 0.9
    shares = classifier.fit(X, y).predict_proba(X)
    assert classifier.score(X, y) > 0.8
    unlabelled = csr_array(np.r_[y, 0 * y[:30]])
    np.testing.assert_array_equal(classifier.fit(X + X[:30], unlabelled).predict_proba(X), shares)
    for wrong, cause in [(2 * y, "0s and 1s"), (np.ones((90, 2001)), "2,000 is the most")]:
        with pytest.raises(GenreRayError, match=cause):
            classifier.fit(X, wrong)
