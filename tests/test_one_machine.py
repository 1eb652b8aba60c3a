"""With no cluster given, small jobs run in their own process, and others on a private Ray."""

import json
import os
import subprocess
import sys
import types

import numpy as np
import pytest
import torch

import genre_ray
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.execution.cluster import LOOPBACK_SWITCH
from genre_ray.execution.placement import runs_here
from genre_ray.features.shards import as_matrix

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


@pytest.mark.slow
def test_extraction(joined, music, tmp_path):
    without_ray("extract", music, "--out", tmp_path / "here")
    genre_ray.extract(music, out=tmp_path / "ray")
    here, on_ray = (as_matrix(genre_ray.read_features(tmp_path / name)) for name in ("here", "ray"))
    assert np.abs(np.exp(here) - np.exp(on_ray)).max() < 1e-4 * np.exp(on_ray).max()


@pytest.mark.slow
def test_training(joined, features, tmp_path):
    options = {"layers": 8, "iterations": 3, "precision": "float32"}
    words = [f"--{name}={value}" for name, value in options.items()]
    without_ray("pretrain", features.uri, "--out", tmp_path / "here", *words)
    recipe = genre_ray.Pretraining(**options)
    expected = genre_ray.pretrain(features.uri, out=tmp_path / "ray", pretraining=recipe)
    found = SavedEncoder.load(tmp_path / "here")
    torch.testing.assert_close(
        found.encoder.state_dict(), expected.encoder.state_dict(), rtol=1e-3, atol=1e-4
    )


@pytest.mark.slow
def test_quick_folds(joined, features, tmp_path):
    without_ray("evaluate", features.uri, "--out", tmp_path / "here", "--method", "scattering-svm")
    training = genre_ray.Training(method="scattering-svm")
    expected = genre_ray.evaluate(features.uri, out=tmp_path / "ray", training=training)
    found = json.loads((tmp_path / "here" / "metrics.json").read_text())
    assert found["confusion"] == expected["confusion"]
    assert found["log_loss"] == pytest.approx(expected["log_loss"], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    ["extract --features kymatio", "pretrain --workers 1", "evaluate --pretrain-in-folds", "sweep"],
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


@pytest.mark.parametrize(
    ("resources", "seconds", "pieces", "here"),
    [
        ({}, 10, 10, True),
        ({}, 20, 10, False),
        ({"device": "cpu"}, 1e6, 1, True),
        ({"device": "gpu"}, 1, 1, False),
        ({"workers": 1}, 1, 1, False),
    ],
)
def test_one_rule_places_all_work(resources, seconds, pieces, here, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", types.SimpleNamespace(is_initialized=bool))
    assert runs_here(genre_ray.Resources(**resources), seconds=seconds, pieces=pieces) == here
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    assert not runs_here(genre_ray.Resources(**resources), seconds=seconds, pieces=pieces)


@pytest.mark.slow
def test_predict_uses_the_ray_that_it_is_given_however_few_the_tracks(
    joined, finished_run, features
):
    song, on_gpu = (
        features.tracks["location"][0].as_py(),
        genre_ray.Resources(device="gpu", wait_minutes=0.02),
    )
    with pytest.raises(genre_ray.GenreRayError, match="has no GPU after 1 s"):
        genre_ray.predict(finished_run, song, resources=on_gpu)
    (expected,) = genre_ray.load_model(finished_run).predict(song)
    (row,) = genre_ray.predict(finished_run, song).to_pylist()
    assert row["probability_1"] == pytest.approx(expected.probabilities[row["label"]], abs=1e-3)
