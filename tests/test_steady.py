"""The default answers to the music, and not to its level, its silences or its sample rate."""

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import Extraction
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.encoders.segments import Textures
from genre_ray.features.partials import fine_structure, intervals, recurrence
from genre_ray.features.steadying import Steadier
from genre_ray.workflows.synthetic import STYLES, compose
from tests.frames import fitted, probabilities, training_set

SCATTERING = Extraction().chosen
PIECE = compose("garage", artist=0, piece=0, seconds=8)


def through(rate, waveform):
    return soxr.resample(soxr.resample(waveform, SAMPLE_RATE, rate), rate, SAMPLE_RATE)


def padded(waveform):
    return np.pad(waveform, 3 * SAMPLE_RATE)


def faded(waveform):
    return waveform * np.linspace(len(waveform) / SAMPLE_RATE / 2, 0, len(waveform)).clip(max=1)


def scattered(waveforms, targets):
    frames = [SCATTERING.transform(waveform.astype(np.float32)) for waveform in waveforms]
    return training_set(frames, targets, SCATTERING.layout)


def pieces(artists, seconds=6):
    styles = [(style, artist) for artist in artists for style in STYLES]
    return [compose(style, artist=artist, piece=0, seconds=seconds) for style, artist in styles]


@given(st.floats(-30, 6))
def test_gain_changes_no_steady_frame(decibels):
    steady, gain = Steadier(SCATTERING.layout), np.float32(10 ** (decibels / 20))
    expected = steady(SCATTERING.transform(PIECE))
    np.testing.assert_allclose(steady(SCATTERING.transform(gain * PIECE)), expected, atol=0.01)


@pytest.mark.parametrize(
    "options", [{"log": False}, {"features": "kymatio", "q": (2, 2), "window": 1024}]
)
def test_every_kind_of_scattering_is_steadied(options):
    extractor = Extraction(**options).chosen
    loud, quiet = (extractor.transform(gain * PIECE[: 3 * SAMPLE_RATE]) for gain in (1, 0.05))
    textures = Textures(extractor.layout)
    np.testing.assert_allclose(textures(quiet[None]), textures(loud[None]), atol=0.02)


@pytest.mark.parametrize("options", [{"q": (2, 2)}, {"q": (16, 2)}, {"q": (2, 2), "window": 1024}])
@pytest.mark.parametrize("waveform", [PIECE, PIECE[:3000], 0 * PIECE[:30000]])
def test_textures_are_finite_at_any_resolution(options, waveform):
    extractor = Extraction(**options).chosen
    textures = Textures(extractor.layout)
    found = textures(extractor.transform(waveform)[None])
    assert found.shape == (1, textures.width(extractor.layout))
    assert np.isfinite(found).all()


def test_silence_on_either_side_is_left_out():
    frames, step = SCATTERING.transform(padded(PIECE)), SCATTERING.layout.frame_seconds
    times = np.flatnonzero(Steadier(SCATTERING.layout).sounding(frames)) * step
    assert 3 < times[0] < 4
    assert 10 < times[-1] < 11
    assert np.diff(times) == pytest.approx(step)


@pytest.fixture(scope="module")
def classifier():
    return fitted(scattered(pieces(range(10)), np.arange(40) % 4), "texture-net", epochs=5)


@pytest.mark.parametrize("change", [lambda w: w / 30, lambda w: through(16000, w), padded, faded])
def test_labels_of_new_artists_are_steady(classifier, change):
    waveforms, targets = pieces(range(10, 13), seconds=12), np.arange(12) % 4
    before, after = (
        probabilities(classifier, scattered(each, targets))
        for each in (waveforms, map(change, waveforms))
    )
    assert (before.argmax(1) == targets).mean() > 0.7
    assert np.abs(after - before).max(1).mean() < 0.1


@pytest.mark.parametrize("accident", [lambda w: w / 10, lambda w: through(16000, w)])
def test_an_accident_that_gives_arbitrary_labels_away_is_not_learned(accident):
    targets = np.random.default_rng(0).permutation(120) % 2
    waveforms = pieces(range(30), seconds=3)
    data = scattered(
        [accident(w) if t else w for w, t in zip(waveforms, targets, strict=True)], targets
    )
    train, test = data.take(np.arange(60)), data.take(np.arange(60, 120))

    def accuracy(**options):
        classifier = fitted(train, "texture-net", epochs=3, **options)
        return (probabilities(classifier, test).argmax(1) == test.targets).mean()

    assert accuracy() < 0.5 + 2.5 * (0.25 / 60) ** 0.5
    assert accuracy(steady=False) > 0.8


def test_the_intervals_of_a_comb_are_its_cosine_in_every_key():
    combs = np.cos(2 * np.pi * (np.arange(62) + np.arange(5)[:, None]) / 5)
    expected = np.tile(np.cos(2 * np.pi * np.arange(1, 13) / 5), 3)
    for frames in (combs, combs[:1], combs[3:4]):
        np.testing.assert_allclose(intervals(fine_structure(frames)), expected, atol=1e-4)


def test_a_cycle_of_three_chords_recurs_at_multiples_of_three():
    found = recurrence(np.tile(np.eye(3), (20, 1)))
    np.testing.assert_allclose(found, [0, 0, 1, 1, 0, 0, 1, 0, 1, 0], atol=1e-5)
