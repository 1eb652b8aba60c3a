"""What would overstate accuracy, or put a result under the wrong name."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from safetensors.numpy import load_file

import genre_ray
from genre_ray import Extraction, GenreRayError, Pretraining, Splitting, Training
from genre_ray.classifiers.pooled_svm import ScatteringSvm
from genre_ray.encoders.stacking import Autoencoders
from genre_ray.workflows.synthetic import STYLES, compose
from tests.signals import encode
from tests.test_evaluate import rewritten

SVM = Training(method="scattering-svm")
BRIEF = Pretraining(layers=(8,), iterations=2)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """24 songs with random labels, each beside a trimmed, quieter MP3 of itself."""
    folder, random, rows = tmp_path_factory.mktemp("twins"), np.random.default_rng(0), []
    for number, label in enumerate(random.permutation([*"abcd"] * 6)):
        song = compose([*STYLES][1 + number % 3], artist=number, piece=0, seconds=14)
        soundfile.write(folder / f"{number}.wav", song, 22050)
        copy = 0.4 * song[random.integers(3000, 30000) :]
        encode(folder / f"{number}.mp3", copy, 22050, "libmp3lame")
        rows += [{"path": f"{number}.{kind}", "genre": label} for kind in ("wav", "mp3")]
    rows[1]["genre"] = "a" if rows[0]["genre"] != "a" else "b"
    pd.DataFrame(rows).to_csv(folder / "all.csv", index=False)
    pd.DataFrame(rows[::2]).to_csv(folder / "originals.csv", index=False)
    pd.DataFrame(rows[1:24:2]).to_csv(folder / "some-copies.csv", index=False)
    return folder


def test_copies_stay_together_and_their_conflicts_are_reported(twins, tmp_path):
    found = genre_ray.evaluate(twins / "all.csv", out=tmp_path, training=SVM)
    assert found["duplicates"] == [[f"{n}.wav", f"{n}.mp3"] for n in range(24)]
    assert found["accuracy"] < 0.25 + 2.5 * (0.25 * 0.75 / 24) ** 0.5
    assert [each["ids"] for each in found["label_conflicts"]] == [["0.wav", "0.mp3"]]
    assert "Copies whose labels disagree" in (tmp_path / "report.html").read_text()


def test_an_encoder_knows_copies_and_other_excerpts_of_what_it_heard(twins, tmp_path):
    shorter = Extraction(offset=2, duration=10)
    genre_ray.pretrain(
        twins / "some-copies.csv", out=tmp_path / "encoder", pretraining=BRIEF, extraction=shorter
    )
    options = {"encoder": tmp_path / "encoder", "training": Training(epochs=1)}
    found = genre_ray.evaluate(
        twins / "originals.csv", out=tmp_path / "a", splitting=Splitting(folds=2), **options
    )
    assert found["heard_in_pretraining"] == 12
    table = pd.read_csv(twins / "originals.csv")[:12].assign(genre=[*"ab"] * 6)
    table.to_csv(twins / "heard.csv", index=False)
    score = genre_ray.finetune(twins / "heard.csv", out=tmp_path / "b", **options).record["score"]
    assert f"encoder was pre-trained on {score['tracks']} of the test" in score["notes"][-1]


def test_finetune_keeps_its_trial_tracks_from_pre_training_and_says_what_evaluate_says(
    twins, command
):
    words = ["--unlabelled", twins / "all.csv", "--layers", 8, "--iterations", 2, "--epochs", 1]
    printed = command("finetune", twins / "originals.csv", "--out", "model", *words).out
    record = genre_ray.load_model("model").record
    assert record["trained_on"]["pretraining_tracks"] == 48 - 2 * record["score"]["tracks"]
    for said in ("always guessing", "no artist is known", "are also test tracks"):
        assert said in printed


@pytest.mark.parametrize("stage", [genre_ray.run, genre_ray.finetune])
def test_with_a_given_split_the_saved_model_is_the_one_that_was_scored(stage, music, tmp_path):
    def with_split(table):
        table["genre"] = np.random.default_rng(0).permutation(table["genre"])
        return table.assign(split=np.where(table["artist"].str.endswith("3"), "test", "train"))

    source = rewritten(music, tmp_path, with_split)
    stage(source, out=tmp_path / "out", training=Training(layers=(8,), epochs=3))
    model, test = genre_ray.load_model(tmp_path / "out"), pd.read_csv(source).query("split=='test'")
    assert sum(model.record["trained_on"]["tracks"].values()) == 36
    assert model.record["score"]["split_description"] == "the given split"
    (stored,) = (tmp_path / "out/cache/folds").iterdir()
    found = [[t.probabilities[c] for c in model.classes] for t in model.predict(list(test["path"]))]
    np.testing.assert_allclose(found, load_file(stored)["probabilities"], atol=1e-4)


def test_rivals_keep_their_own_shape(features, other_features, finished_run, tmp_path):
    options = {"compare": ["texture-net"], "splitting": Splitting(folds=2)}
    options |= {"training": Training(method="sae-dnn", layers=(32,), epochs=1)}
    trained, given = (
        genre_ray.evaluate(features.uri, out=tmp_path, **options, **start)
        for start in (
            {"unlabelled": other_features.uri, "pretraining": Pretraining(iterations=2)},
            {"encoder": finished_run / "encoder"},
        )
    )
    first, second = (found["comparison"][0]["settings"] for found in (trained, given))
    assert first["training"]["layers"] == first["pretraining"]["layers"] == [512]
    assert (second["training"]["layers"], second["pretraining"]) == ([512], None)
    assert "texture-net is not pre-trained, since --layers is (512,), but" in given["notes"][-1]


def test_a_model_records_the_layers_that_it_has(features, tmp_path):
    def finetune(**training):
        return genre_ray.finetune(
            features.uri,
            out=tmp_path,
            unlabelled=features.uri,
            score=False,
            training=Training(epochs=1, **training),
            pretraining=Pretraining(layers=(8, 4), context=3, iterations=2),
        )

    for asked, layers in [({}, [8, 4]), ({"layers": (8,)}, [8])]:
        finetune(**asked)
        model = genre_ray.load_model(tmp_path)
        assert [len(layer.encoder) for layer in model.classifier.encoder.frames.layers] == layers
        for part in ("training", "pretraining"):
            assert (model.record[part]["layers"], model.record[part]["context"]) == (layers, 3)
    with pytest.raises(GenreRayError, match=r"--layers is \(5,\), but the encoder's are"):
        finetune(layers=(5,))


def test_caches_follow_the_codes_revision_and_not_a_setting_at_its_default(
    features, tmp_path, monkeypatch
):
    def cached(seed=None):
        training = Training(method="scattering-svm", seed=seed)
        resources = genre_ray.Resources(cache=str(tmp_path / "cache"))
        options = {"splitting": Splitting(folds=2), "training": training, "resources": resources}
        genre_ray.evaluate(features.uri, out=tmp_path / "a", **options)
        recipe = BRIEF.with_(seed=seed)
        genre_ray.pretrain(
            features.uri, out=tmp_path / "b", pretraining=recipe, resources=resources
        )
        return [len(list(Path(resources.cache, kind).iterdir())) for kind in ("folds", "layers")]

    assert cached() == cached(seed=0) == [2, 1]
    for kind in (ScatteringSvm, Autoencoders):
        monkeypatch.setattr(kind, "revision", kind.revision + 1)
    assert cached() == [4, 2]

    later = type("ScatteringSvm", (ScatteringSvm,), {"__annotations__": {"new": int}, "new": 1})
    assert later().identity() == ScatteringSvm().identity() != later(new=2).identity()
