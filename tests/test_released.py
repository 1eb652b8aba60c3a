"""What each format version's first release stored still opens, and means the same."""

import json
from pathlib import Path

import numpy as np
import pytest

import genre_ray
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.features.feature_set import FeatureSet
from genre_ray.training.tracks import TrackFrames
from genre_ray.workflows.demo import write_music

FIRST = Path(__file__).parent / "released/1"


@pytest.fixture(params=sorted(FIRST.parent.iterdir()), ids=lambda p: p.name)
def stored(request):
    return request.param


def expected(stored, name):
    return [track[name] for track in json.loads((stored / "expected.json").read_text()).values()]


def test_the_feature_set_is_whole_and_the_encoder_gives_its_codes(stored):
    features = FeatureSet.open(stored / "features")
    summary = features.summary(verify=True)
    assert (summary["tracks"], summary["damaged_shards"]) == (8, [])
    assert len(genre_ray.read_features(features.uri)) == summary["frames"]
    codes = TrackFrames.of_set(features).mapped(SavedEncoder.load(stored / "encoder").encoder.embed)
    sampled = [code[:: max(1, len(code) // 8)] for code in codes]
    np.testing.assert_allclose(sampled, expected(stored, "embedding"), atol=1e-5)


def test_the_model_says_the_same_of_the_same_music(stored, tmp_path):
    model = genre_ray.load_model(stored / "model")
    predictions = model.predict(write_music(str(tmp_path), artists=range(2), pieces=1, seconds=1))
    found = [[track.probabilities[name] for name in model.classes] for track in predictions]
    np.testing.assert_allclose(found, expected(stored, "probabilities"), atol=1e-3)


@pytest.mark.parametrize(
    "method", ["sae-dnn", "fft-dnn", "dnn-forest", "hmm-forest", "scattering-svm", "mfcc-svm"]
)
def test_every_methods_model_gives_its_numbers_also_once_saved_again(method, tmp_path):
    music = write_music(str(tmp_path / "music"), artists=range(2), pieces=1, seconds=1)
    known = json.loads((FIRST / "methods/expected.json").read_text())[method]
    genre_ray.load_model(FIRST / "methods" / method).save(str(tmp_path / "again"))
    for model in map(genre_ray.load_model, [FIRST / "methods" / method, tmp_path / "again"]):
        found = [[t.probabilities[name] for name in model.classes] for t in model.predict(music)]
        np.testing.assert_allclose(found, known["probabilities"], atol=1e-3)
    vector = genre_ray.embed(tmp_path / "again", music)["embedding"][0].as_py()
    np.testing.assert_allclose(vector[:8], known["embedding"], atol=2e-3, rtol=1e-3)


def test_a_first_format_model_still_joins_excerpts():
    model = genre_ray.load_model(FIRST / "model")
    excerpts = np.stack(TrackFrames.of_set(FeatureSet.open(FIRST / "features")).mapped(np.squeeze))
    joined = model.probabilities(np.concatenate(excerpts[:3]))
    np.testing.assert_array_equal(model.probabilities(excerpts[:3]), joined)
