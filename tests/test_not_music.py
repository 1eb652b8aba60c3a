import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import genre_ray
from genre_ray import Extraction, Judging, Training
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.musicality import sound_kinds, spectra
from genre_ray.features.tracks import Track, TrackRecord
from genre_ray.inference.judging import Judge
from genre_ray.inference.screening import Screen, own_sounds
from genre_ray.training.tracks import TrackFrames
from genre_ray.workflows.synthetic import compose

RATE = 22050
TIME = np.arange(8 * RATE) / RATE


def noise(seed, seconds=8, pole=0.0):
    white = np.random.default_rng(seed).normal(size=seconds * RATE)
    coloured = signal.lfilter([1], [1, -pole], white)
    return 0.3 * coloured / np.abs(coloured).max()


SOUNDS = {
    "white": noise(0),
    "brown": noise(1, pole=0.995),
    "sine": 0.5 * np.sin(2 * np.pi * 440 * TIME),
    "square": 0.3 * signal.square(2 * np.pi * 220 * TIME),
    "hum": sum(0.3 / n * np.sin(2 * np.pi * 50 * n * TIME) for n in (1, 2, 3, 5)) + noise(2) / 100,
    "sweep": 0.5 * signal.chirp(TIME, 50, 8, 8000, "logarithmic"),
    "offset": np.full(len(TIME), 0.2),
}


def kinds_of(waveform):
    return sound_kinds([spectra(Extraction().chosen.transform(waveform.astype(np.float32)))])


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    for name, waveform in SOUNDS.items():
        soundfile.write(folder / f"{name}.wav", waveform, RATE)
    return folder


@pytest.fixture(scope="module")
def with_static(music, tmp_path_factory):
    """Two styles, and a class of noise."""
    folder = tmp_path_factory.mktemp("static")
    for style in ("chamber", "techno"):
        shutil.copytree(Path(music).parent / style, folder / style)
    (folder / "static").mkdir()
    for seed in range(12):
        soundfile.write(folder / f"static/{seed}.wav", noise(10 + seed, 4, seed / 13), RATE)
    return folder


def test_other_sound_gets_scores_but_no_label(command, finished_run, sounds):
    def rows(*options):
        printed = command("predict", finished_run, sounds, "--json", *options).out
        return [json.loads(line) for line in printed.splitlines()]

    screened, assumed = rows("--threshold", 1), rows("--assume-music")
    assert len(screened) == len(SOUNDS)
    for row, other in zip(screened, assumed, strict=True):
        assert (row["label"], row["outcome"]) == (None, "not_music"), row["id"]
        assert row["detail"] == "sounds like noise, a tone or hum"
        assert (other["label"], other["outcome"]) == (row["label_1"], "ok")
        assert other["probability_1"] == pytest.approx(row["probability_1"])
    assert "7 not_music" in command("predict", finished_run, sounds, "--out", "labels.csv").err


def test_a_first_format_model_labels_everything_as_it_did(sounds):
    table = genre_ray.predict(Path(__file__).parent / "released/1/model", sounds)
    assert set(table["outcome"].to_pylist()) == {"ok"} and not table["label"].null_count
    assert "musicality" not in table.column_names


@pytest.mark.parametrize("method", ["scattering-svm", "mfcc-svm"])
def test_a_class_of_noise_is_given_and_stored_frames_get_the_same_verdict(
    with_static, sounds, tmp_path, method
):
    training = Training(method=method)
    extraction = Extraction(features=training.chosen.default_features)
    features = genre_ray.extract(with_static, out=tmp_path / "features", extraction=extraction)
    genre_ray.finetune(features.uri, out=tmp_path / "model", training=training, score=False)
    model = genre_ray.load_model(tmp_path / "model")
    assert model.record["own_sounds"] == {"static": ["noise"]}
    assert model.predict(sounds / "white.wav")[0].label == "static"

    model = replace(model, record=model.record | {"own_sounds": {}})
    judge, features = Judge(model, Judging()), FeatureSet.open(features.uri)
    rows, frames = features.tracks.to_pylist(), TrackFrames.of_set(features).mapped(list)
    for row, excerpts, heard in zip(rows, frames, model.predict(with_static), strict=True):
        track = Track(TrackRecord("", row["id"], sound_kinds=row["sound_kinds"]), excerpts)
        stored = judge.prediction(row, judge.track_rows(track))
        assert stored.musicality == pytest.approx(heard.musicality, abs=1e-4)
        assert stored.outcome == heard.outcome == ("ok", "not_music")["static" in row["id"]]


def test_a_class_of_speech_lets_in_speech_alone():
    screen = Screen({"talk": ["speech"]})
    music, speech, hiss = np.eye(3)
    assert screen.passes(np.array([music, speech, hiss]), ["talk"]).tolist() == [True, True, False]
    assert not screen.passes(speech, ["rock"])


def test_features_that_cannot_tell_leave_a_model_unscreened():
    tracks = TrackFrames.of_arrays([np.zeros((3, 2))] * 4, genre_ray.Layout(2, 1))
    members = {"rock": np.arange(4) < 2, "talk": np.arange(4) >= 2}
    assert own_sounds(tracks, [[1, 0, 0], None, None, None], members) is None
    assert own_sounds(tracks, [[1, 0, 0], None, None, [0, 1, 0]], members) == {"talk": ["speech"]}


def test_a_timeline_marks_noise_and_labels_the_song_without_it(finished_run, tmp_path):
    song = compose("chamber", artist=1, piece=9, seconds=30)
    parts = [noise(0, 30), song, noise(1, 30) / 1000]  # the last is faint, but not digital silence
    soundfile.write(tmp_path / "tape.wav", np.concatenate(parts), RATE, "FLOAT")
    timeline = genre_ray.load_model(finished_run).timeline(tmp_path / "tape.wav")
    found = [(each.outcome, each.label) for *_, each in timeline.segments]
    assert found[:2] == [("not_music", None), ("ok", "chamber")]
    assert {label for _, label in found[2:]} == {None}
    assert timeline.segments[1][:2] == pytest.approx((30, 60), abs=5)
    assert timeline.overall.label == "chamber"


@given(st.floats(-30, 6), st.integers(0, 8), st.sampled_from(["white", "hum", "garage"]))
def test_level_and_silence_change_no_verdict(decibels, seconds, name):
    waveform = SOUNDS[name] if name in SOUNDS else compose(name, artist=1, piece=9, seconds=6)
    changed = np.pad(waveform * 10 ** (decibels / 20), seconds * RATE)
    assert kinds_of(changed).argmax() == (2 if name in SOUNDS else 0)


@pytest.mark.parametrize("samples", [2205, 8192, 16385, 30000])
def test_the_briefest_sounds_get_probabilities(samples):
    click = np.eye(1, samples)[0]
    assert kinds_of(click).sum() == pytest.approx(1, abs=1e-5)


def test_whole_songs_are_music_to_the_end_of_their_fades(shared, finished_run):
    for song in (shared / "jamendo/audio").iterdir():
        steps = genre_ray.load_model(finished_run).timeline(song)
        assert "not_music" not in {step.prediction.outcome for step in steps}, song.name
