"""The frames of pretrained encoders, held to transformers' own whole models."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import Extraction, Scattering
from genre_ray.features.pretrained.windows import window_at, window_starts, without_pauses
from genre_ray.workflows.synthetic import compose
from tests.pretrained import KINDS, REAL, edit, real, save_random
from tests.signals import chirp

RATE = 16_000


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = save_random("whisper", tmp_path_factory.mktemp("whisper"))
    return Extraction(features=f"hf:{folder}", hf_precision="float32").chosen


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, samples).astype(np.float32)


@torch.inference_mode()
def hidden_states(name, window, rate):
    """Of the whole model, each as (positions, units)."""
    model = transformers.AutoModel.from_pretrained(name).eval()
    prepare = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = prepare(window, sampling_rate=rate, return_tensors="pt", padding="longest")
    if model.config.model_type == "whisper":  # whose `forward` takes only 30 s
        encoder, gelu = model.encoder, torch.nn.functional.gelu
        first = gelu(encoder.conv2(gelu(encoder.conv1(inputs.input_features)))).mT
        states = [first + encoder.embed_positions.weight[: first.shape[1]]]
        for block in encoder.layers:
            states.append(block(states[-1], None))
    elif model.config.model_type == "clap":
        inputs["is_longer"][:] = False
        grids = model.audio_model(**inputs, output_hidden_states=True).hidden_states
        states = [grid.flatten(2).mT for grid in grids]
    else:
        states = model(**inputs, output_hidden_states=True).hidden_states
    return [state[0].numpy() for state in states]


def check_against_transformers(name, extractor):
    windows = noise(2 * extractor.checkpoint.window).reshape(2, -1)
    windows = 0.1 * (windows - windows.mean(1, keepdims=True)) / windows.std(1, keepdims=True)
    frames = extractor.transform(windows.ravel())
    states = hidden_states(name, windows[1], extractor.sample_rate)
    expected = [f(states[n], 0) for n in extractor.hf_layers for f in (np.mean, np.std)]
    assert frames.shape == (2, extractor.layout.width)
    np.testing.assert_allclose(frames[1], np.concatenate(expected), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_is_each_layers_mean_and_deviation(kind, tmp_path):
    save_random(kind, tmp_path)
    for layers in ("0,1,3", "2"):
        settings = Extraction(features=f"hf:{tmp_path}", hf_layers=layers, hf_precision="float32")
        check_against_transformers(tmp_path, settings.chosen)


@pytest.mark.parametrize("name", REAL)
def test_real_weights_give_the_same_and_bfloat16_changes_little(name):
    exact, quick = (real(name, hf_precision=p).chosen for p in ("float32", "bfloat16"))
    check_against_transformers(name, exact)
    first, second = (
        compose(style, artist=0, piece=0, seconds=2) for style in ("techno", "ambient")
    )
    rounding = np.linalg.norm(quick.transform(first) - exact.transform(first))
    assert rounding < 0.1 * np.linalg.norm(exact.transform(second) - exact.transform(first))


def test_a_model_that_normalises_before_each_block(tmp_path):
    """As the large wav2vec2 models do. Their last norm is no part of a layer."""
    edit(save_random("wav2vec2", tmp_path) / "config.json", do_stable_layer_norm=True)
    settings = Extraction(features=f"hf:{tmp_path}", hf_layers="0,2", hf_precision="float32")
    check_against_transformers(tmp_path, settings.chosen)


def test_no_block_after_the_last_layer_runs(tmp_path):
    extractor = Extraction(features=f"hf:{save_random('whisper', tmp_path)}", hf_layers=2).chosen
    ran = []
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda m, _: ran.append(m)):
        extractor.transform(noise(RATE))
    assert [type(module).__name__ for module in ran].count("WhisperEncoderLayer") == 2


@given(st.lists(st.integers(RATE // 10, 35 * RATE), max_size=3))
def test_a_tracks_frames_do_not_depend_on_its_batch(whisper, lengths):
    waveforms = [noise(length, seed) for seed, length in enumerate(lengths)]
    together = list(whisper.transform_each(waveforms, "cpu"))
    for frames, waveform in zip(together, waveforms, strict=True):
        assert len(frames) == -(-len(waveform) // (1.5 * RATE))
        np.testing.assert_allclose(frames, whisper.transform(waveform), atol=1e-4)


def test_level_offset_and_place_in_the_track_change_nothing(whisper):
    music, frames = noise(3 * RATE), whisper.transform(noise(3 * RATE))
    np.testing.assert_allclose(whisper.transform(0.01 * music + 0.001), frames, atol=1e-4)
    later = whisper.transform(np.concatenate([noise(33 * RATE, seed=1), music]))
    np.testing.assert_allclose(later[-2:], frames, atol=1e-4)


@pytest.mark.parametrize("before, after", [(3, 0), (0, 3), (1.5, 1.5)])
def test_silence_gives_no_frame_that_the_music_lacks(whisper, before, after):
    music = noise(3 * RATE)
    padded = whisper.transform(np.pad(music, (int(before * RATE), int(after * RATE))))
    distances = np.abs(padded[:, None] - whisper.transform(music)).max(2)
    assert len(padded) == 4 and distances.min(1).max() < 1e-4


def test_a_rest_shorter_than_a_quarter_second_stays():
    music = noise(2 * RATE)
    music[RATE : RATE + RATE // 5] = 0
    np.testing.assert_array_equal(without_pauses(music, RATE), music)


@given(st.integers(1, 500), st.integers(2, 100))
def test_windows_cover_the_audio_and_leave_it_unchanged(samples, length):
    audio, is_covered = noise(samples), np.zeros(samples, bool)
    for start in window_starts(samples, length):
        is_covered[start : start + length] = True
        assert window_at(audio, start, length).shape == (length,)
        assert start + length <= max(samples, length)
    assert is_covered.all()
    np.testing.assert_array_equal(audio, noise(samples))


def test_digital_silence_has_finite_frames(whisper):
    assert np.isfinite(whisper.transform(np.zeros(RATE, np.float32))).all()


@pytest.mark.parametrize("with_scattering", [False, True])
@pytest.mark.parametrize("units, depth", [(384, 4), (512, 1), (768, 12), (1280, 15)])
def test_many_layers_take_at_most_twice_the_room_of_scattering(
    whisper, units, depth, with_scattering
):
    checkpoint = whisper.checkpoint.with_(units=[units] * (depth + 1))
    changes = {"hf_layers": range(depth + 1), "with_scattering": with_scattering}
    width, seconds, *_ = whisper.model_copy(update=changes | {"checkpoint": checkpoint}).layout
    assert width * np.ceil(30 / seconds) <= 2 * Scattering()(noise(30 * 22050)).size


@pytest.mark.parametrize("seconds", [0.1, 1.6, 100])
def test_scattering_lies_beside_the_frames_of_its_time(whisper, seconds):
    both, audio = whisper.model_copy(update={"with_scattering": True}), chirp(seconds, RATE)
    learned, scattered = both.layout.parts(both.transform(audio))
    np.testing.assert_allclose(learned, whisper.transform(audio), atol=1e-5)
    assert len(scattered) == 4 * len(learned)
    if seconds == 100:  # long enough for the two steps to drift apart
        bands = [c.center_hz for c in Scattering().columns if c.order == 1]
        loudest = np.take(bands, scattered[:, 1 : 1 + len(bands)].argmax(1))
        times = np.arange(len(scattered)) * 1.5 / 4
        np.testing.assert_allclose(loudest[8:-8], 200 + 60 * times[8:-8], rtol=0.07)
        expected = Scattering()(chirp(seconds, 22050))[round(90 / (8192 / 22050))]
        assert np.corrcoef(scattered[240, 1:85], expected[1:85])[0, 1] > 0.99


def test_joined_windows_have_the_moments_of_all_their_positions(whisper, monkeypatch):
    music = noise(6 * RATE) * np.sin(np.arange(6 * RATE, dtype=np.float32) ** 2 / 1e8)
    single = whisper.transform(music).reshape(2, 2, -1, 2, 32)
    monkeypatch.setattr(
        "genre_ray.features.pretrained.extractor._MOST_VALUES", 10 * whisper.layout.width
    )
    # Two points at mean ± deviation have a window's moments.
    points = np.hstack([single[..., 0, :] + sign * single[..., 1, :] for sign in (1, -1)])
    expected = np.stack([points.mean(1), points.std(1)], 2).reshape(2, -1)
    assert whisper.layout.frame_seconds == 3
    np.testing.assert_allclose(whisper.transform(music), expected, atol=1e-5)
