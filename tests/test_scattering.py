import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import Extraction, GenreRayError, Scattering
from genre_ray.features.scattering import transform as scattering
from genre_ray.workflows.synthetic import compose
from tests.reference_scattering import scatter


def assert_within_limits(waveform, raw, orders, logs, **settings):
    ours = Scattering(log=False, **settings)(waveform)
    assert ours.shape == raw.shape
    for order, limit in enumerate([0.005, 0.005, 0.015]):
        columns = orders == order
        assert np.linalg.norm((ours - raw)[:, columns]) < limit * np.linalg.norm(raw[:, columns])
    assert np.median(abs(Scattering(**settings)(waveform) - logs)) < 0.003


@pytest.mark.parametrize(
    ("samples", "settings"),
    [
        (5000, {}),
        (65536, {}),
        (40000, {"window": 1024}),  # several blocks
        (30000, {"q": (12, 3), "window": 4096}),
        (30000, {"q": (4, 2), "window": 8192}),
    ],
)
def test_matches_the_float64_reference(samples, settings):
    waveform = compose("garage", artist=0, piece=0)[:samples] + np.float32(0.01)
    assert_within_limits(waveform, *scatter(waveform, **settings), **settings)


@pytest.mark.parametrize("name", ["tones", "noisechirp", "fantasma", "music30"])
def test_matches_scatnet(shared, name):
    waveform, _ = soundfile.read(shared / "scatnet" / f"{name}.wav", dtype="float32")
    known = np.load(shared / "scatnet" / f"{name}.npz")
    assert_within_limits(
        waveform, known["S_nosub"], known["paths"][:, 0], known["S_nosub_logrenorm"]
    )
    paths = [[-1 if index is None else index for index in c[:3]] for c in Scattering().columns]
    assert paths == known["paths"].tolist()


def test_a_modulated_tone_peaks_in_the_columns_named_for_it():
    time = np.arange(88200) / 22050
    transform = Scattering(log=False)
    frames = transform(np.sin(2 * np.pi * 2000 * time) * (1 + np.sin(2 * np.pi * 26 * time)))[5]
    first, second = (
        transform.columns[frames[:85].argmax()],
        transform.columns[85 + frames[85:].argmax()],
    )
    assert first.center_hz == second.center_hz == pytest.approx(2000, rel=0.045)
    assert second.modulation_hz == pytest.approx(26, rel=0.05)


def test_silence_is_log_epsilon():
    np.testing.assert_allclose(Scattering()(np.zeros(30000)), np.log(2**-13.5), atol=1e-5)


@given(st.integers(50, 400_000), st.floats(0.1, 10))
def test_any_length_gives_its_frames_and_scales_with_gain(samples, gain):
    waveform = np.random.default_rng(samples).normal(size=samples)
    plain, louder = Scattering(log=False)(np.stack([waveform, gain * waveform]))
    assert plain.shape == (-(-samples // 8192), 747)
    np.testing.assert_allclose(louder, gain * plain, atol=1e-5 * gain * plain.max())


def test_a_long_signal_agrees_with_its_parts_and_builds_few_filters():
    waveform = np.random.default_rng(0).normal(size=8192 * 300).astype(np.float32)
    scattering._cascade.cache_clear()
    whole = Scattering(log=False)(waveform)
    for frames in range(20, 120, 7):
        part = Scattering(log=False)(waveform[8192 * 100 : 8192 * (100 + frames)])[4:-4]
        assert np.linalg.norm(part - whole[104 : 96 + frames]) < 0.002 * np.linalg.norm(part)
    assert scattering._cascade.cache_info().misses <= 4


def test_a_batch_equals_its_rows():
    batch = torch.randn(2, 5, 30000, generator=torch.Generator().manual_seed(0))
    transform = Scattering(log=False)
    torch.testing.assert_close(transform(batch)[1, 3], transform(batch[1, 3]), atol=1e-4, rtol=1e-4)


def test_gradients_obey_eulers_theorem_and_survive_silence():
    with torch.inference_mode():
        Scattering()(torch.zeros(20000))  # filters built here must still serve autograd
    waveform = torch.randn(20000, generator=torch.Generator().manual_seed(0)).requires_grad_()
    total = Scattering(log=False)(waveform).sum()
    total.backward()
    # The transform is homogeneous of degree 1, so <x, grad f(x)> = f(x).
    assert (waveform @ waveform.grad).item() == pytest.approx(total.item(), rel=1e-4)
    silence = torch.zeros(20000, requires_grad=True)
    Scattering()(silence).sum().backward()
    assert silence.grad.isfinite().all()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Scattering(window=10000), "power of two"),
        (lambda: Scattering(q=(8, 1)), "q is"),
        (lambda: Scattering()(np.zeros(0)), "no samples"),
        (lambda: Scattering()(np.zeros(100, np.int16)), "floats"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(GenreRayError, match=cause):
        attempt()


@pytest.mark.slow
def test_kymatio_is_itself_at_30_seconds_and_takes_other_lengths():
    from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

    settings = Extraction(features="kymatio", log=False)
    waveform = compose("techno", artist=0, piece=0, seconds=35)
    theirs = ScatteringTorch1D(J=13, shape=661500, Q=(8, 2), T=2**13)
    expected = theirs(torch.from_numpy(waveform[:661500])).T.numpy()
    np.testing.assert_array_equal(settings.chosen.transform(waveform[:661500]), expected)
    longer = settings.chosen.transform(waveform)
    assert longer.shape == (95, 1286)
    assert np.linalg.norm(longer[4:76] - expected[4:76]) < 0.02 * np.linalg.norm(expected)
    assert len(settings.chosen.layout.bands) == (theirs.meta()["order"] == 1).sum()


def test_the_spectrum_of_a_tone_peaks_in_its_bin():
    tone = np.sin(2 * np.pi * 100 / 1024 * np.arange(22050)).astype(np.float32)
    frames = Extraction(features="spectrum").chosen.transform(tone)
    assert frames.shape == (44, 513)
    assert frames[20].argmax() == 100
    assert frames[20, 100] == pytest.approx(1024 / 4, rel=1e-3)  # a Hann window's gain
