"""Small jobs with no cluster given run in their own process, and give what Ray gives."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import genre_ray
from genre_ray.features.shards import as_matrix
from genre_ray.models.saved_encoder import SavedEncoder

_WITHOUT_RAY = (
    "import sys; sys.modules['ray.data'] = sys.modules['ray._raylet'] = None;"
    "from genre_ray.cli.main import main; sys.exit(main())"
)


def without_ray(*words):
    subprocess.run([sys.executable, "-c", _WITHOUT_RAY, *map(str, words)], check=True)


def test_extraction(music, features, tmp_path):
    without_ray("extract", music, "--out", tmp_path)
    here, on_ray = (as_matrix(genre_ray.read_features(uri)) for uri in (tmp_path, features.uri))
    assert np.abs(np.exp(here) - np.exp(on_ray)).max() < 1e-4 * np.exp(on_ray).max()


@pytest.mark.slow
def test_training(features, tmp_path):
    options = {"layers": 8, "iterations": 3, "precision": "float32"}
    words = [f"--{name}={value}" for name, value in options.items()]
    without_ray("pretrain", features.uri, "--out", tmp_path / "here", *words)
    recipe = genre_ray.Pretraining(**options)
    expected = genre_ray.pretrain(features.uri, out=tmp_path / "ray", pretraining=recipe)
    found = SavedEncoder.load(tmp_path / "here")
    torch.testing.assert_close(
        found.encoder.tensors(), expected.encoder.tensors(), rtol=1e-3, atol=1e-4
    )


def test_a_model_records_the_shape_that_its_encoder_gave_it(features, tmp_path):
    shape = ["--layers", 8, "--context", 3, "--iterations", 2]
    without_ray("pretrain", features.uri, "--out", tmp_path / "encoder", *shape)
    words = ["--encoder", tmp_path / "encoder", "--epochs", 1, "--no-score"]
    without_ray("finetune", features.uri, "--out", tmp_path / "model", *words)
    record = genre_ray.load_model(tmp_path / "model").record["training"]
    assert (record["layers"], record["context"]) == ([8], 3)


def test_quick_folds(features, tmp_path):
    without_ray("evaluate", features.uri, "--out", tmp_path / "here", "--method", "scattering-svm")
    training = genre_ray.Training(method="scattering-svm")
    expected = genre_ray.evaluate(features.uri, out=tmp_path / "ray", training=training)
    found = json.loads((tmp_path / "here" / "metrics.json").read_text())
    assert found["confusion"] == expected["confusion"]
    assert found["log_loss"] == pytest.approx(expected["log_loss"], rel=0.01)
