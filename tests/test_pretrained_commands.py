"""Pretrained encoders through the commands: weights, trust, methods and sweeps."""

import json
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import soundfile
import torch

import genre_ray
from genre_ray import Extraction, GenreRayError, Splitting, Training
from genre_ray.evaluation.copies import find_copies
from genre_ray.inference.estimators import FeatureTransformer, TrackClassifier
from genre_ray.training.tracks import TrackFrames
from genre_ray.workflows.synthetic import compose
from tests import processes
from tests.pretrained import edit, real, save_random, save_with_own_code

FOLDS = Splitting(folds=2)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_random("whisper", tmp_path_factory.mktemp("whisper"))


@pytest.fixture
def copy(encoder, tmp_path):
    return Path(shutil.copytree(encoder, tmp_path / "encoder"))


@pytest.fixture(scope="module")
def encoded(music, encoder, tmp_path_factory):
    extraction = Extraction(features=f"hf:{encoder}", hf_layers="0,1,3", hf_precision="float32")
    return genre_ray.extract(music, out=tmp_path_factory.mktemp("set"), extraction=extraction)


@pytest.fixture
def song(music):
    return Path(music).parent / "techno/1-2.flac"


def test_audio_is_decoded_at_the_models_rate(encoded, song):
    table = genre_ray.read_features(encoded.uri).to_pandas()
    stored = np.stack(table[table["id"] == "techno/1-2.flac"]["features"])
    expected = encoded.settings.chosen.transform(genre_ray.load_audio(song, sample_rate=16_000))
    np.testing.assert_allclose(stored, expected, atol=1e-4)
    for frames in FeatureTransformer(encoded.settings).transform([song, soundfile.read(song)[0]]):
        np.testing.assert_allclose(frames, expected, atol=0.01)


@pytest.mark.parametrize("with_scattering", [False, True])
def test_real_weights_label_music_by_new_artists(music, other_music, tmp_path, with_scattering):
    extraction = real("openai/whisper-tiny", with_scattering=with_scattering)
    model = genre_ray.finetune(music, out=tmp_path, extraction=extraction, score=False)
    assert model.record["training"]["method"] == "kernel-ridge"
    assert len(json.loads((tmp_path / "model.json").read_text())["extraction"]["hf_revision"]) == 40
    labels = genre_ray.predict(tmp_path, other_music).to_pandas()
    assert (labels["label"] == labels["id"].str.split("/").str[0]).mean() > 0.9


def test_every_method_that_takes_any_features_runs(encoded, tmp_path):
    others = ["texture-net", "sae-dnn"]
    metrics = genre_ray.evaluate(encoded.uri, out=tmp_path, compare=others, splitting=FOLDS)
    assert metrics["method"] == "kernel-ridge" and metrics["accuracy"] > 0.7
    for other in metrics["comparison"]:
        assert other["settings"]["features"] == metrics["settings"]["features"]
        assert other["accuracy"] > 0.4, other["method"]


@pytest.mark.parametrize(
    "given, method",
    [
        ({}, "kernel-ridge"),
        ({"label": "tags", "balance": 1, "seed": 3}, "kernel-ridge"),
        ({"method": "texture-net"}, "texture-net"),
        ({"epochs": 3}, "texture-net"),
        ({"landmarks": 0}, "texture-net"),
    ],
)
def test_the_default_method_yields_to_what_was_asked_for(given, method):
    training = Training(**given).preferring("kernel-ridge")
    assert training.given() | {"method": training.method} == given | {"method": method}


def test_tags_timelines_and_embeddings(encoder, music, song, command):
    table = pd.read_csv(music)
    table["path"] = [Path(music).parent / path for path in table["path"]]
    table["tags"] = table["genre"] + np.where(table["genre"] == "ambient", "; calm", "; loud")
    table.to_csv("tags.csv", index=False)
    options = ("--label", "tags", "--features", f"hf:{encoder}", "--no-score")
    command("finetune", "tags.csv", *options, "--out", "m")
    assert set(genre_ray.predict("m", song)["tags"][0].as_py()) == {"techno", "loud"}
    assert len(genre_ray.predict("m", song, timeline=True)) == 1
    assert len(genre_ray.embed("m", song)["embedding"][0]) == 2 * 32 * 2


def test_the_estimator_learns_from_them(encoded):
    frames = TrackFrames.of_set(encoded).mapped(lambda track: track[0])
    genres = encoded.tracks["genre"].to_pylist()
    classifier = TrackClassifier("kernel-ridge", extraction=encoded.settings)
    assert classifier.fit(frames[::2], genres[::2]).score(frames[1::2], genres[1::2]) > 0.7


def test_beside_scattering_a_trimmed_copy_is_known(encoder):
    extractor = Extraction(features=f"hf:{encoder}", with_scattering=True).chosen
    first, second = (compose("garage", artist=n, piece=n, seconds=20) for n in (0, 1))
    sketches = [extractor.sketch(extractor.transform(x)) for x in (first, second, first[35_000:])]
    assert find_copies(sketches).tolist() == [[0, 2]]


def test_other_weights_are_refused_and_stored_frames_need_none(copy, music, song, command):
    extract = ("extract", music, "--features", "hf:encoder", "--out", "set")
    command(*extract)
    assert "(0 read in this run)" in "".join(command(*extract))
    save_random("whisper", copy, seed=1)
    assert "was made with --hf-revision" in command(*extract, status=1).err
    command("finetune", "set", "--no-score", "--out", "model")
    assert "holds other weights" in command("predict", "model", song, status=1).err
    shutil.rmtree(copy)
    assert "is not a folder" in command("predict", "model", song, status=1).err
    command("evaluate", "set", "--folds", 2, "--out", "report")
    save_random("whisper", copy)
    command("predict", "model", song)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda f: (f / "config.json").unlink(), "has no config.json"),
        (lambda f: (f / "config.json").write_text("[1"), "is not a JSON object"),
        (lambda f: (f / "preprocessor_config.json").unlink(), "no audio model"),
        (lambda f: edit(f / "config.json", model_type="bert"), "of type 'bert'"),
        (lambda f: edit(f / "config.json", d_model=None), "is not configured as"),
        (lambda f: edit(f / "config.json", quantization_config={"bits": 4}), "is quantised"),
        (lambda f: (f / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "does not load"),
        (
            lambda f: safetensors.torch.save_file({"x": torch.ones(1)}, f / "model.safetensors"),
            "lacks the weights",
        ),
    ],
)
def test_a_bad_model_is_named_once(copy, music, command, spoil, message):
    spoil(copy)
    printed = command("extract", music, "--features", "hf:encoder", "--out", "set", status=1)
    assert printed.err.count(message) == 1 and "Traceback" not in printed.err


@pytest.mark.parametrize(
    "options, message",
    [
        (["hf:"], "give a hub name"),
        (["hf:s3://bucket/model"], "give a hub name"),
        (["hf:nobody/nothing"], "cannot be had from the Hugging Face hub"),
        (["hf:./absent"], "is not a folder"),
        (["hf:encoder", "--hf-layers", "4"], "has layers 0 to 3"),
        (["hf:encoder", "--q", "8,2"], "--q does not apply"),
        (["mfcc", "--hf-layers", "2"], "--hf-layers does not apply"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(copy, music, command, options, message):
    assert message in command("extract", music, "--out", "o", "--features", *options, status=1).err
    assert not Path("o").exists()


def test_without_transformers_the_extra_is_named(encoder, music, tmp_path):
    words = ("extract", music, "--features", f"hf:{encoder}", "--out", tmp_path)
    hidden = "import sys; sys.modules['transformers'] = None"
    assert "genre-ray[hf]" in processes.genre_ray(*words, before=hidden, status=1).stderr


def test_a_pickle_is_read_only_on_trust(copy, music, command):
    weights = copy / "model.safetensors"
    torch.save(safetensors.torch.load_file(weights), copy / "pytorch_model.bin")
    weights.unlink()
    words = ("extract", music, "--features", "hf:encoder", "--out", "set")
    assert "--trust-remote-code" in command(*words, status=1).err
    command(*words, "--trust-remote-code")


def test_a_models_own_code_runs_only_on_a_command_that_trusts_it(music, song, command):
    witness = Path("ran").absolute()
    save_with_own_code(Path("own"), witness)
    words = ("finetune", music, "--features", "hf:own", "--no-score", "--out", "model")
    assert "--trust-remote-code" in command(*words, status=1).err
    Path("trust.toml").write_text("trust-remote-code = true")
    assert "command line" in command(*words, "--config", "trust.toml", status=1).err
    assert not witness.exists()
    command(*words, "--trust-remote-code")
    command("predict", "model", song, "--trust-remote-code")
    witness.unlink()

    assert "--trust-remote-code" in command("predict", "model", song, status=1).err
    model = genre_ray.load_model("model")
    forged = json.dumps(model.extraction.model_dump()).replace('_code": true', '_code": false')
    replace(model, extraction=Extraction(**json.loads(forged))).save("forged")
    assert "not the model" in command("predict", "forged", song, status=1).err
    assert not witness.exists()


def test_a_sweep_scores_each_layer_as_if_it_were_extracted_alone(encoder, encoded, music, command):
    swept = genre_ray.sweep(encoded.uri, out="all")
    assert list(swept.scores) == [(0,), (1,), (3,), (0, 1, 3)]
    alone = ("--features", f"hf:{encoder}", "--hf-precision", "float32", "--hf-layers", "1/3")
    printed = command("sweep", music, *alone, "--out", "two")
    scores = pd.read_csv("two/trials.csv").set_index("hf_layers")["accuracy"]
    assert scores.to_dict() == pytest.approx({n: swept.scores[n,] for n in (1, 3)}, abs=0.03)
    best = tomllib.loads(Path("two/best.toml").read_text())["hf_layers"]
    assert best == [scores.idxmax()] and f"Best: --hf-layers {best[0]}" in printed.out
    command("finetune", music, "--config", "two/best.toml", "--no-score", "--out", "model")
    assert genre_ray.load_model("model").extraction.hf_layers == tuple(best)


def test_a_sweep_finds_the_layer_that_knows_the_labels(encoded, tmp_path, monkeypatch):
    from genre_ray.features import shards

    def mostly_noise(uri, read=shards.read_frames):
        frames, kept = read(uri), encoded.settings.chosen.columns([1])
        noise = np.random.default_rng(len(frames)).normal(size=frames.shape).astype(np.float32)
        noise[:, kept] = frames[:, kept]
        return noise

    monkeypatch.setattr(shards, "read_frames", mostly_noise)
    scores = genre_ray.sweep(encoded.uri, out=tmp_path, hf_layers="0/1/3").scores
    assert scores[1,] > 0.7 and max(scores[0,], scores[3,]) < 0.5


@pytest.mark.parametrize(
    "options, message",
    [({"hf_layers": "2/3"}, "has no layer 2"), ({"hf_layers": "1/3", "unlabelled": "x"}, "alone")],
)
def test_a_sweep_refuses_what_it_cannot_try(encoded, tmp_path, options, message):
    with pytest.raises(GenreRayError, match=message):
        genre_ray.sweep(encoded.uri, out=tmp_path, **options)


@pytest.mark.slow
def test_ray_workers_make_the_same_frames_and_get_the_commands_trust(music, head, prefix, command):
    model = save_with_own_code(Path("own").absolute(), Path("ran").absolute())
    words = ("extract", music, "--features", f"hf:{model}", "--hf-precision", "float32")
    command(*words, "--trust-remote-code", "--out", "here")
    processes.genre_ray(*words, "--trust-remote-code", "--out", prefix, env=head.environment)
    here, there = (genre_ray.read_features(uri)["features"].to_pylist() for uri in ("here", prefix))
    np.testing.assert_allclose(there, here, atol=1e-4)
