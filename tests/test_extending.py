"""The manual's extractor, method and encoder, installed as another package would install them."""

import re
import sys

import numpy as np
import pytest

import genre_ray
from genre_ray import Extraction, Pretraining, Splitting, Training
from genre_ray.classifiers.methods import METHODS
from genre_ray.encoders.objectives import OBJECTIVES
from genre_ray.features.extractor import EXTRACTORS
from tests.processes import ROOT


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text("".join(re.findall("```python\n(.*?)```", page, re.S)))
    (points,) = re.findall("```toml\n(.*?)```", page, re.S)
    points = points.replace("project.entry-points.", "").replace('"', "")
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(
        f"{points}\nbroken = no_such_module:Class\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        sys.modules.pop("mine", None)
        for registry in (EXTRACTORS, METHODS, OBJECTIVES):
            vars(registry).pop("_installed", None)

    forget()
    yield
    forget()


def test_the_default_method_trains_on_an_outside_extractor(music, other_music, command):
    printed = command("run", music, "--features", "mel", "--mels", 32, "--folds", 4, "--out", "out")
    assert float(re.search(r"by artist: ([\d.]+)%", printed.out)[1]) > 75
    model = genre_ray.load_model("out")
    assert model.extraction == Extraction(features="mel", mels=32)
    found = model.predict(other_music)
    assert np.mean([track.id.startswith(track.label) for track in found]) > 0.75
    assert (
        "--q does not apply to mel"
        in command(
            "extract", music, "--features", "mel", "--q", "4,2", "--out", "other", status=1
        ).err
    )


def test_an_extractor_gets_audio_at_its_own_rate(music, tmp_path):
    found = genre_ray.extract(music, out=tmp_path / "out", extraction=Extraction(features="mel"))
    assert set(found.tracks["frames"].to_pylist()) == {1 + 4 * 16_000 // 4000}


def test_an_outside_method_and_encoder_are_trained_saved_and_loaded(
    features, other_features, other_music, tmp_path
):
    for name, options in {
        "method": {"training": Training(method="centroids", sharpness=2)},
        "encoder": {
            "unlabelled": other_features.uri,
            "pretraining": Pretraining(objective="pca", layers=(24,)),
        },
    }.items():
        genre_ray.run(features.uri, out=tmp_path / name, splitting=Splitting(folds=2), **options)
        found = genre_ray.load_model(tmp_path / name).predict(other_music)
        assert np.mean([track.id.startswith(track.label) for track in found]) > 0.7


def test_a_broken_or_absent_package_is_named():
    with pytest.raises(ValueError, match="'broken' is installed but does not load"):
        Pretraining(objective="broken")
    with pytest.raises(ValueError, match=r"'chroma' is none of scattering, .*, mel"):
        Extraction(features="chroma")
