import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import genre_ray
from genre_ray import Extraction, GenreRayError, Pretraining, Splitting, Training
from genre_ray.classifiers.methods import METHODS
from genre_ray.evaluation.probing import Probing
from tests.frames import LAYOUT, clustered, task_of

QUICK = Training(method="sae-dnn", layers=(32,), epochs=20)
FOLDS = Splitting(folds=4)


def rewritten(music, folder, change):
    table = pd.read_csv(music)
    table["path"] = str(Path(music).parent) + "/" + table["path"]
    change(table).to_csv(folder / "tracks.csv", index=False)
    return folder / "tracks.csv"


def test_run_leaves_a_model_metrics_and_a_report(finished_run):
    metrics = json.loads((finished_run / "metrics.json").read_text())
    predictions = pd.read_parquet(finished_run / "predictions.parquet")
    assert metrics["split_description"] == "4 folds by artist"
    assert metrics["accuracy"] == (predictions["label"] == predictions["predicted"]).mean() > 0.8
    assert predictions.groupby("artist")["fold"].nunique().max() == 1
    assert (
        genre_ray.load_model(finished_run / "model").record["score"]["accuracy"]
        == metrics["accuracy"]
    )
    page = (finished_run / "report.html").read_text()
    assert {source[:15] for source in re.findall('(?:src|href)="(.*?)"', page)} == {
        "data:image/png;",
        "data:audio/mpeg",
    }


def test_a_folds_choice_of_beta_ignores_its_test_tracks():
    data, altered, every = clustered(spread=0.3), clustered(spread=0.3), np.arange(70)
    altered.tracks.sources[2][:] = 100  # the last six tracks
    altered = replace(altered, targets=np.where(every < 64, altered.targets, 0))
    first, second = (
        Probing.sample(
            task_of(data), each, [every[:64], every], Pretraining().chosen.build(LAYOUT), seed=0
        ).scores(None)
        for each in (data, altered)
    )
    assert first[0] == second[0]
    assert first[1] != second[1]


@pytest.fixture(scope="module")
def timbres(tmp_path_factory):
    """Each artist has a chord of their own, and a genre that has nothing to do with it."""
    folder, random = tmp_path_factory.mktemp("timbres"), np.random.default_rng(0)
    rows = []
    for artist in range(40):
        pitches = np.exp(random.uniform(4, 9, (30, 1)))
        chord = np.sin(2 * np.pi * pitches * np.arange(22050) / 22050).sum(0)
        for piece in range(4):
            waveform = chord + 0.01 * random.normal(size=22050)
            soundfile.write(
                folder / f"{artist}-{piece}.wav", 0.1 * waveform / waveform.std(), 22050
            )
            rows.append(
                {"path": f"{artist}-{piece}.wav", "artist": artist, "genre": "ab"[artist % 2]}
            )
    table = pd.DataFrame(rows)
    table.to_csv(folder / "tracks.csv", index=False)
    return genre_ray.extract(folder / "tracks.csv", out=folder / "features").uri


@pytest.mark.slow
@pytest.mark.parametrize("method", ["texture-net", "sae-dnn", "scattering-svm"])
def test_an_audible_artist_fools_random_folds_only(timbres, tmp_path, method):
    def accuracy(split):
        options = {"layers": (64,), "batch": 16} if "layers" in METHODS[method].model_fields else {}
        training = Training(method=method, **options)
        return genre_ray.evaluate(
            timbres, out=tmp_path, training=training, splitting=Splitting(split=split, folds=5)
        )["accuracy"]

    assert accuracy("random") > 0.8
    assert accuracy("artist") < 0.5 + 2.5 * (0.25 / 40) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("method", ["texture-net", "sae-dnn", "scattering-svm"])
def test_shuffled_labels_score_at_chance(music, tmp_path, method):
    def shuffled(table):
        random = np.random.default_rng(0)
        return table.assign(**{f"shuffle{n}": random.permutation(table["genre"]) for n in range(3)})

    source = rewritten(music, tmp_path, shuffled)
    options = {"layers": (64,), "batch": 16} if "layers" in METHODS[method].model_fields else {}
    accuracies = [
        genre_ray.evaluate(
            source,
            out=tmp_path / "out",
            overwrite=True,
            training=Training(method=method, label=f"shuffle{n}", **options),
            splitting=Splitting(split="random", folds=4),
        )["accuracy"]
        for n in range(3)
    ]
    assert np.mean(accuracies) < 0.25 + 2.5 * (0.25 * 0.75 / (3 * 48)) ** 0.5


def test_the_seed_fixes_the_result_and_finished_folds_are_kept(features, tmp_path):
    def predictions(out):
        metrics = genre_ray.evaluate(features.uri, out=out, training=QUICK, splitting=FOLDS)
        assert "started at random" in metrics["notes"][-1]
        return pd.read_parquet(out / "predictions.parquet")

    first = predictions(tmp_path / "a")
    pd.testing.assert_frame_equal(first, predictions(tmp_path / "b"))
    lost, *kept = (tmp_path / "a/cache/folds").iterdir()
    stamps = [file.stat().st_mtime_ns for file in kept]
    lost.unlink()
    pd.testing.assert_frame_equal(first, predictions(tmp_path / "a"))
    assert [file.stat().st_mtime_ns for file in kept] == stamps


def test_labels_stay_text_and_copies_and_failures_are_reported(music, tmp_path):
    label = "<script>$\\x$</script>"

    def change(table):
        table["genre"] = table["genre"].replace("garage", label)
        table["id"] = "<b>" + table.index.astype(str)
        table["title"] = "<img src=x>"
        extra = table.iloc[[0, 1]].assign(id=["<b>copy", "<b>gone"], genre=label)
        extra.iloc[1, 0] = "gone.mp3"
        return pd.concat([table, extra])

    source = rewritten(music, tmp_path, change)
    metrics = genre_ray.evaluate(source, out=tmp_path / "out", training=QUICK, splitting=FOLDS)
    assert (metrics["duplicates"], metrics["failed"]) == ([["<b>0", "<b>copy"]], 1)
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "out/report.html").read_text())
    assert {label, "<b>gone", "<img src=x>"} <= set(texts)
    assert not {"script", "b"} & set(tags)


@pytest.mark.slow
def test_every_method_runs_on_the_same_folds(music, tmp_path):
    others = [method for method in METHODS.names() if method != "texture-net"]
    metrics = genre_ray.evaluate(music, out=tmp_path, compare=others, splitting=Splitting(folds=2))
    for other in metrics["comparison"]:
        assert other["accuracy"] > 0.5, other["method"]
        assert other["difference"] == pytest.approx(metrics["accuracy"] - other["accuracy"])
    assert [other["method"] for other in metrics["comparison"]] == others


@pytest.mark.slow
def test_labelled_tracks_are_kept_out_of_pre_training_or_reported(
    features, music, other_music, tmp_path
):
    mixed = tmp_path / "mixed.csv"
    paths = [
        genre_ray.read_catalog(table)["location"].to_pylist() for table in (music, other_music)
    ]
    mixed.write_text("\n".join(["path", *paths[0][:5], *paths[1]]))
    recipe, options = (
        Pretraining(layers=(32,), iterations=5),
        {"training": QUICK, "splitting": FOLDS},
    )
    metrics = genre_ray.evaluate(
        features.uri, out=tmp_path / "a", unlabelled=mixed, pretraining=recipe, **options
    )
    assert metrics["heard_in_pretraining"] == 0
    assert "5 unlabelled tracks are also test tracks" in metrics["notes"][-1]

    genre_ray.pretrain(mixed, out=tmp_path / "encoder", pretraining=recipe)
    metrics = genre_ray.evaluate(
        features.uri, out=tmp_path / "b", encoder=tmp_path / "encoder", **options
    )
    assert metrics["heard_in_pretraining"] == 5

    genre_ray.evaluate(
        features.uri, out=tmp_path / "c", pretrain_in_folds=True, pretraining=recipe, **options
    )
    assert len(list((tmp_path / "c/cache/layers").iterdir())) == 4


def test_inputs_that_do_not_fit_are_refused(features, finished_run, tmp_path):
    encoder = finished_run / "encoder"
    for options, cause in [
        ({"training": Training(method="fft-dnn")}, "needs spectrum features, not scattering"),
        ({"training": Training(method="scattering-svm"), "encoder": encoder}, "takes no encoder"),
        ({"training": Training(layers=(9,)), "encoder": encoder}, r"the encoder's are \(32,\)"),
        ({"extraction": Extraction(window=4096), "encoder": encoder}, "--window 16384, not 4096"),
        ({"extraction": Extraction(duration=5)}, "--duration"),
        ({"encoder": finished_run / "model"}, "no encoder at"),
        ({"unlabelled": features.uri}, "would hear the test"),
    ]:
        with pytest.raises(GenreRayError, match=cause):
            genre_ray.evaluate(features.uri, out=tmp_path, **options)


@pytest.mark.slow
def test_reproduce_sets_measured_beside_published_figures(music, other_music, tmp_path):
    from genre_ray.workflows.reproduce import reproduce

    results = reproduce(
        music,
        out=tmp_path,
        unlabelled=other_music,
        artists=music,
        max_epochs=2,
        pretraining=Pretraining(iterations=2),
    )
    published = [round(row["published"], 4) for row in results["rows"]]
    assert published == [
        0.889,
        0.892,
        0.891,
        0.902,
        0.879,
        0.48,
        0.56,
        0.62,
        0.63,
        0.42,
        0.7573,
        0.8738,
    ]
    assert all(np.sum(row["confusion"]) == row["tracks"] for row in results["rows"])
    assert any("are not the whole of GTZAN" in note for note in results["notes"])
    assert "Pre-training departs from the defaults: --iterations 2." in results["notes"]
    assert (tmp_path / "report.html").read_text().count("<img") == 2
