"""What each format version's first release stored still opens, and means the same."""

import json
from pathlib import Path

import numpy as np
import pytest

import genre_ray
from genre_ray.features.feature_set import FeatureSet
from genre_ray.models.frames import TrackFrames
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.workflows.demonstration import write_music


@pytest.fixture(params=sorted((Path(__file__).parent / "released").iterdir()), ids=lambda p: p.name)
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
    np.testing.assert_allclose(codes, expected(stored, "embedding"), atol=1e-5)


def test_the_model_says_the_same_of_the_same_music(stored, tmp_path):
    model = genre_ray.load_model(stored / "model")
    predictions = model.predict(write_music(str(tmp_path), artists=range(2), pieces=1, seconds=1))
    found = [[track.probabilities[name] for name in model.classes] for track in predictions]
    np.testing.assert_allclose(found, expected(stored, "probabilities"), atol=1e-3)
