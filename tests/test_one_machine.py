"""With no cluster given, small jobs run in their own process, and others on a private Ray."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import genre_ray
from genre_ray.features.shards import as_matrix
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.stages.cluster import LOOPBACK_SWITCH

_WITHOUT_RAY = (
    "import sys; sys.modules['ray.data'] = sys.modules['ray._raylet'] = None;"
    "from genre_ray.cli.main import main; sys.exit(main())"
)

_AT_RAYS_IMPORT = """
import os, sys
class Watch:
    def find_spec(self, name, *_):
        if name == "ray":
            os._exit(40 if os.environ.get(sys.argv[1]) == "0" else 41)
sys.meta_path.insert(0, Watch())
from genre_ray.cli.main import main
main(sys.argv[2:])
"""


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


@pytest.mark.parametrize(
    "line", ["extract --features kymatio", "pretrain --workers 1", "evaluate", "sweep"]
)
def test_ray_is_kept_to_loopback_before_it_is_imported(music, features, tmp_path, line):
    """Ray reads that switch on import. The command is ended there, so no Ray starts."""
    name, *options = line.split()
    words = [name, music if name == "extract" else features.uri, *options, "--out", tmp_path]
    unset = {key: value for key, value in os.environ.items() if key != LOOPBACK_SWITCH}
    done = subprocess.run(
        [sys.executable, "-c", _AT_RAYS_IMPORT, LOOPBACK_SWITCH, *words], env=unset
    )
    assert done.returncode == 40
