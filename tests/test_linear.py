"""`--objective linear`, and `kernel-ridge` on its encoder."""

import numpy as np
import pytest
import torch

import genre_ray
from genre_ray import Extraction, GenreRayError, Layout, Pretraining, Splitting, Training
from genre_ray.encoders.cache import EncoderCache
from genre_ray.inference.estimators import TrackClassifier
from genre_ray.training.tracks import TrackFrames
from tests.frames import fitted, on_workers, probabilities, training_set
from tests.pretrained import save_random

LAYOUT = Layout(40, 1.5, learned=40)
LINEAR = Pretraining(objective="linear", layers=4).chosen


def drifting(count, seed):
    """Classes differ in 4 directions. In 8 others, a track's frames wander far."""
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    random, labels = np.random.default_rng(seed), np.arange(count) % 4
    causes = 0.1 * random.normal(size=(count, 6, 40))
    causes[..., :4] += (np.eye(4)[labels] + 0.1 * random.normal(size=(count, 4)))[:, None]
    causes[..., 4:12] += 4 * random.normal(size=(count, 6, 8))
    return training_set(list((causes @ axes).astype(np.float32)), labels, LAYOUT)


def test_unlabelled_tracks_teach_what_to_ignore():
    encoder = EncoderCache().trained(LINEAR, drifting(600, 1).tracks)
    few, unheard = drifting(20, 2), drifting(200, 3)
    without, with_encoder = (
        (
            probabilities(fitted(few, "kernel-ridge", encoder=e), unheard).argmax(1)
            == unheard.targets
        )
        for e in (None, encoder)
    )
    assert without.mean() < 0.6
    assert with_encoder.mean() > 0.9
    assert encoder.emphasis().sum() == pytest.approx(encoder.view.emphasis().sum())


def test_workers_do_not_change_the_encoder():
    tracks = drifting(70, 1).tracks
    alone = EncoderCache().trained(LINEAR, tracks)
    for encoder in on_workers(4, lambda workers: EncoderCache().trained(LINEAR, tracks, workers)):
        torch.testing.assert_close(encoder.state_dict(), alone.state_dict(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("frames", [1, 5])
def test_one_track_and_one_frame_give_finite_codes(frames):
    track = np.random.default_rng(0).normal(size=(frames, 40))
    encoder = EncoderCache().trained(LINEAR, TrackFrames.of_arrays([track], LAYOUT))
    assert np.isfinite(encoder.embed(track + 1)).all()


def test_features_too_wide_for_memory_are_refused():
    tracks = TrackFrames.of_arrays([np.ones((2, 20_000))], Layout(20_000, 1.5, learned=20_000))
    with pytest.raises(GenreRayError, match="up to 16,384 columns"):
        EncoderCache().trained(LINEAR, tracks)


def test_a_method_refuses_an_encoder_that_it_cannot_use():
    with pytest.raises(GenreRayError, match="give --method kernel-ridge"):
        Training(method="sae-dnn").on(Pretraining(objective="linear"))
    with pytest.raises(GenreRayError, match="give --method texture-net"):
        Training(method="kernel-ridge").on(Pretraining(objective="contrastive"))


@pytest.mark.slow
def test_it_is_what_unlabelled_music_does_for_a_pretrained_encoder(music, other_music, tmp_path):
    name = f"hf:{save_random('whisper', tmp_path / 'whisper')}"
    extraction = Extraction(features=name, with_scattering=True)
    options = {"extraction": extraction, "splitting": Splitting(folds=2)}
    found = genre_ray.run(music, unlabelled=other_music, out=tmp_path / "run", **options)
    assert (found["method"], found["settings"]["pretraining"]["objective"]) == (
        "kernel-ridge",
        "linear",
    )
    assert found["pretraining_gain"]["without"] > 0.7 < found["accuracy"]
    labels = genre_ray.predict(tmp_path / "run", other_music).to_pandas()
    assert (labels["label"] == labels["id"].str.split("/").str[0]).mean() > 0.9


@pytest.mark.slow
def test_its_encoder_serves_every_command(command, features, other_features):
    command("pretrain", other_features.uri, "--objective", "linear", "--layers", 8, "--out", "e")
    assert len(genre_ray.embed("e", features.uri)["embedding"][0]) == 8
    options = {"splitting": Splitting(folds=2), "compare": ["texture-net"]}
    found = genre_ray.evaluate(features.uri, encoder="e", out="report", **options)
    assert found["method"] == "kernel-ridge" and found["accuracy"] > 0.8
    assert found["comparison"][0]["settings"]["pretraining"] is None
    words = ["--unlabelled", other_features.uri, "--objective", "linear", "--layers", 8]
    command("finetune", features.uri, *words, "--no-score", "--out", "model")
    assert genre_ray.load_model("model").record["pretraining"]["layers"] == [8]
    frames = TrackFrames.of_set(features).mapped(lambda track: track[0])
    genres, classifier = features.tracks["genre"].to_pylist(), TrackClassifier("kernel-ridge")
    classifier.set_params(encoder="e").fit(frames[::2], genres[::2])
    assert classifier.score(frames[1::2], genres[1::2]) > 0.8
