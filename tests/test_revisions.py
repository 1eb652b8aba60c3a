"""Cached results are keyed by a class's revision, which must rise when its results change.

If this fails on purpose, raise the `revision`, and run `python -m tests.test_revisions`.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from genre_ray import Extraction
from genre_ray.classifiers.methods import METHODS
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.convolutional import BRANCH_UNITS
from genre_ray.encoders.objectives import OBJECTIVES
from genre_ray.training.tracks import TrackFrames
from tests.frames import clustered, fitted, probabilities

KNOWN = Path(__file__).with_name("revisions.json")
KINDS = {name: each[name] for each in (METHODS, OBJECTIVES) for name in each.names()}


def scattered(with_targets=False):
    extractor, random = Extraction().chosen, np.random.default_rng(0)
    # Not computed: crops are seeded by the frames' bytes, which rounding would change.
    frames = list(random.standard_normal((6, 16, extractor.layout.width), np.float32) - 3)
    if with_targets:
        frames = [np.hstack([own, own[:, -BRANCH_UNITS:]]) for own in frames]
    return TrackFrames.of_arrays(frames, extractor.layout)


def behaviour(name):
    kind, data, others = KINDS[name], clustered(30, spread=0.3), clustered(3, seed=1)
    brief = {"layers": (8,), "epochs": 3, "iterations": 3}
    options = {key: value for key, value in brief.items() if key in kind.model_fields}
    if getattr(kind, "sizes_itself", False):
        tracks = scattered(with_targets=name == "distil")
        brief = {"layers": (8,)} if kind.pools else {"layers": (8, 8), "passes": 2}
        encoder = EncoderCache().trained(kind(precision="float32", **brief), tracks)
        results = encoder.embed(scattered().sources[0])[:: 1 if kind.pools else 64]
    elif name in METHODS.names():
        results = probabilities(fitted(data, name, **options), others)
    else:
        encoder = EncoderCache().trained(kind(precision="float32", **options), data.tracks)
        results = others.tracks.mapped(encoder.embed)[0]
    return {
        "revision": kind.revision,
        "defaults": kind().model_dump(mode="json"),
        "results": np.ravel(results).astype(float).round(4).tolist(),
    }


@pytest.mark.parametrize("name", KINDS)
def test_results_and_defaults_are_those_of_the_revision(name):
    known, found = json.loads(KNOWN.read_text())[name], behaviour(name)
    assert found["revision"] == known["revision"]
    assert found["defaults"].items() >= known["defaults"].items()
    # Rounding differs between processors, and can move a tree's split.
    margin = 0.1 if "forest" in name else 0.005
    np.testing.assert_allclose(found["results"], known["results"], atol=margin)


if __name__ == "__main__":
    known = json.loads(KNOWN.read_text())
    for name, kind in KINDS.items():
        if known.get(name, {}).get("revision") != kind.revision:
            known[name] = behaviour(name)
    lines = (f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in known.items())
    KNOWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
