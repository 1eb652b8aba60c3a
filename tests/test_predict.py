import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import genre_ray
from genre_ray import GenreRayError, Training, storage
from genre_ray.execution import data
from genre_ray.storage.outputs import OutputFile
from genre_ray.workflows.synthetic import STYLES, compose
from tests.signals import encode


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nouvelles chansons é")
    for style in STYLES:
        encode(
            folder / f"{style}.mp3",
            compose(style, artist=1, piece=9, seconds=4),
            22050,
            "flac",
            container="flac",
        )
    soundfile.write(folder / "silence.wav", np.zeros(50000), 22050)
    (folder / "=broken.mp3").write_text("no audio")
    return folder


def test_files_are_labelled_without_ray_or_scikit_learn(finished_run, songs):
    code = (
        "import sys; from genre_ray.cli.main import main; main(sys.argv[1:]);"
        "assert not {'ray', 'sklearn', 'scipy', 'matplotlib'} & sys.modules.keys()"
    )
    words = [sys.executable, "-c", code, "predict", finished_run / "model", songs, "--json"]
    rows = {row["id"]: row for row in map(json.loads, subprocess.check_output(words).splitlines())}
    assert [rows[f"{style}.mp3"]["label"] for style in STYLES] == list(STYLES)
    assert (rows["silence.wav"]["label"], rows["silence.wav"]["outcome"]) == (None, "silent")
    assert rows["=broken.mp3"]["outcome"] == "unreadable"


def test_top_threshold_and_export(finished_run, songs, tmp_path):
    table = genre_ray.predict(
        finished_run, [songs], out=tmp_path / "labels.csv", top=9, threshold=1
    ).to_pandas()
    good = table[table["outcome"] == "ok"]
    shares = good[[f"probability_{rank}" for rank in range(1, 5)]].to_numpy()
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-5)
    assert (np.diff(shares) <= 0).all()
    assert set(good["label"]) == {"unsure"}
    assert pd.read_csv(tmp_path / "labels.csv")["id"][0] == "'=broken.mp3"


def test_a_stopped_catalogue_resumes_with_the_same_answers(
    finished_run, songs, prefix, monkeypatch
):
    expected = genre_ray.predict(finished_run, songs).to_pandas()
    with monkeypatch.context() as patch:
        patch.setattr(OutputFile, "write", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            genre_ray.predict(finished_run, songs, out=f"{prefix}/labels.parquet")
    monkeypatch.setattr(data._Job, "run", None)  # nothing is left to compute
    found = genre_ray.predict(finished_run, songs, out=f"{prefix}/labels.parquet").to_pandas()
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)
    assert [file.uri for file in storage.walk(prefix)] == [f"{prefix}/labels.parquet"]


@pytest.mark.parametrize("kind", ["model", "encoder"])
def test_embeddings_put_a_style_together(finished_run, other_music, kind):
    table = genre_ray.embed(finished_run / kind, other_music).to_pandas()
    vectors, styles = np.stack(table["embedding"]), table["id"].str.split("/").str[0].to_numpy()
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2) + np.diag(
        [np.inf] * len(vectors)
    )
    assert (styles[distances.argmin(1)] == styles).mean() > 0.8


def test_a_model_moves_to_s3_whole(finished_run, songs, prefix):
    for file in (finished_run / "model").iterdir():
        storage.write(f"{prefix}/{file.name}", file.read_bytes())
    assert genre_ray.load_model(prefix).predict(songs) == genre_ray.load_model(
        finished_run
    ).predict(songs)


@pytest.mark.parametrize(
    ("pattern", "damage", "cause"),
    [
        (
            "weights-*",
            lambda content: content[:-1] + bytes([content[-1] ^ 1]),
            "missing or damaged",
        ),
        ("model.json", lambda content: content[:50], "damaged"),
        (
            "model.json",
            lambda content: content.replace(b"techno", b"disco"),
            "damaged or was edited",
        ),
        (
            "model.json",
            lambda content: content.replace(b'"version": 2', b'"version": 3'),
            "upgrade",
        ),
    ],
)
def test_a_damaged_or_newer_model_is_refused(finished_run, tmp_path, pattern, damage, cause):
    (file,) = Path(shutil.copytree(finished_run / "model", tmp_path / "model")).glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(GenreRayError, match=cause):
        genre_ray.load_model(tmp_path / "model")


def test_an_input_table_is_never_overwritten(finished_run, music):
    with pytest.raises(GenreRayError, match="would destroy it"):
        genre_ray.predict(finished_run, music, out=music)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dnn-forest", "hmm-forest", "mfcc-svm"])
def test_other_methods_are_saved_with_their_features_and_score(music, songs, tmp_path, method):
    genre_ray.finetune(music, out=tmp_path, training=Training(method=method))
    model = genre_ray.load_model(tmp_path)
    assert model.predict([songs / "techno.mp3"])[0].label == "techno"
    assert model.record["score"]["split_description"] == "a 90/10 hold-out by artist"
    assert model.record["trained_on"]["tracks"] == dict.fromkeys(STYLES, 12)
