"""`contrastive` and `distil`, as users run them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import genre_ray
from genre_ray import Extraction, GenreRayError, Pretraining, Resources, Splitting, Training
from genre_ray.encoders.saved import SavedEncoder
from tests.pretrained import save_random

BRIEF = ("--layers", "8,16", "--passes", 2)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return save_random("whisper", tmp_path_factory.mktemp("teacher"))


@pytest.mark.slow
def test_run_pre_trains_by_contrast_and_says_what_that_gained(features, other_features, tmp_path):
    options = {"splitting": Splitting(folds=2), "training": Training(epochs=2)}
    found = genre_ray.run(
        features.uri,
        unlabelled=other_features.uri,
        out=tmp_path / "run",
        pretraining=Pretraining(passes=2),
        **options,
    )
    plain = genre_ray.evaluate(features.uri, out=tmp_path / "plain", **options)
    assert found["settings"]["pretraining"]["objective"] == "contrastive"
    assert found["pretraining_gain"]["without"] == plain["accuracy"]
    gain = found["accuracy"] - plain["accuracy"]
    assert found["pretraining_gain"]["difference"] == pytest.approx(gain)
    assert "Without pre-training the same folds" in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_a_distilled_model_needs_no_teacher(command, features, other_music, teacher, tmp_path):
    own = shutil.copytree(teacher, tmp_path / "teacher")
    command("pretrain", other_music, "--teacher", f"hf:{own}", *BRIEF, "--out", "encoder")
    assert SavedEncoder.load("encoder").settings.objective == "distil"
    shutil.rmtree(own)
    command("finetune", features.uri, "--encoder", "encoder", "--epochs", 2, "--out", "model")
    code = (
        "import sys; sys.modules['transformers'] = None;"
        "from genre_ray.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    song = Path(other_music).parent / "techno/4-0.flac"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "predict", "model", song, "--json"]
    )
    assert "techno" in json.dumps(json.loads(printed))[:400]


@pytest.mark.slow
@pytest.mark.usefixtures("joined")
@pytest.mark.parametrize("objective", ["contrastive", "distil"])
def test_ray_train_workers_that_stream_from_s3_give_one_workers_encoder(
    music, teacher, prefix, objective
):
    features = genre_ray.extract(music, out=f"{prefix}/features")
    settings = {"objective": objective, "layers": (8, 16), "passes": 2, "precision": "float32"}
    if objective == "distil":
        extraction = Extraction(features=f"hf:{teacher}")
        settings["teacher"] = genre_ray.extract(music, out=f"{prefix}/t", extraction=extraction).uri
    alone, together = (
        genre_ray.pretrain(
            features.uri,
            out=f"{prefix}/{number}",
            pretraining=Pretraining(**settings),
            resources=resources,
        ).encoder.state_dict()
        for number, resources in enumerate([Resources(), Resources(workers=2, memory_gb=1e-6)])
    )
    torch.testing.assert_close(together, alone, atol=2e-3, rtol=0)


def test_a_teacher_of_other_tracks_or_excerpts_is_refused(
    features, music, other_features, tmp_path
):
    shorter = Extraction(offset=1, duration=2)
    elsewhere = genre_ray.extract(music, out=tmp_path / "shorter", extraction=shorter)
    assert not np.array_equal(elsewhere.tracks["starts"], features.tracks["starts"])
    for teacher in (other_features, elsewhere):
        with pytest.raises(GenreRayError, match="lack 48 of the 48 tracks"):
            recipe = Pretraining(teacher=teacher.uri)
            genre_ray.pretrain(features.uri, out=tmp_path / "encoder", pretraining=recipe)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--teacher", "openai/whisper-base"], "give hf:NAME"),
        (["--objective", "contrastive", "--features", "mfcc"], "needs scattering"),
        (["--objective", "contrastive", "--layers", "64"], "channels,units"),
        (["--objective", "contrastive", "--beta", "3"], "--beta"),
    ],
)
def test_what_cannot_be_pre_trained_is_refused_before_extraction(command, music, words, cause):
    assert cause in command("pretrain", music, "--out", "out", *words, status=1).err
    assert not list(Path().rglob("*.parquet"))
