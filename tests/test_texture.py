"""Each statistic of texture, on frames whose answer is known."""

import numpy as np
import pytest
import scipy.linalg

from genre_ray import Layout
from genre_ray.encoders.segments import Segments
from genre_ray.features.texture import emphasis, log_covariance, persistence, ripple, texture

LAYOUT = Layout(20, 0.37, range(1, 13))
TIME, BAND = np.arange(200.0)[:, None], np.arange(12.0)


def test_the_moments_of_a_square_wave():
    level, swing = np.arange(20.0), np.linspace(0.5, 2, 20)
    found = texture(level + swing * (-1) ** TIME, LAYOUT)
    np.testing.assert_allclose(found[:60], np.concatenate([level, swing, 2 * swing]), atol=1e-5)
    np.testing.assert_array_equal(texture(level + swing * (-1) ** TIME, Layout(20, 1)), found[:60])


def test_ripple_ignores_tilt_and_measures_a_comb_at_its_spacing():
    assert not ripple(3 + 0.5 * BAND).any()
    for period in (2, 4, 8):
        comb = np.cos(2 * np.pi * BAND / period)
        expected = [4 * np.sin(np.pi * k / period) ** 2 * abs(comb[k:-k]) for k in (1, 2, 4)]
        np.testing.assert_allclose(ripple(comb), np.concatenate(expected), atol=1e-12)


def test_a_steady_comb_ripples_but_its_changes_do_not():
    frames = np.zeros((200, 20))
    frames[:, 1:13] = (-1) ** BAND + TIME
    steady, changing = texture(frames, LAYOUT)[60:104].reshape(2, 22)
    assert steady.tolist() == [4] * 10 + [0] * 12
    assert not changing.any()


def test_the_log_covariance_is_scipys():
    values = np.random.default_rng(0).normal(size=(50, 4)) @ np.triu(np.ones((4, 4)))
    expected = scipy.linalg.logm(np.cov(values.T) + 1e-3 * np.eye(4))
    np.testing.assert_allclose(log_covariance(values), expected[np.triu_indices(4)], atol=1e-9)


def test_persistence_of_a_ramp_of_a_cycle_and_of_noise():
    lags = np.array([1, 2, 3, 4, 6, 8, 12, 16]).repeat(2)
    np.testing.assert_allclose(persistence(TIME + BAND), lags / (TIME.std() + 1e-3))
    np.testing.assert_allclose(persistence((-1) ** TIME + BAND), lags % 2 * 2 / 1.001)
    noise = np.random.default_rng(0).normal(size=(20_000, 12))
    np.testing.assert_allclose(persistence(noise), 2 / np.sqrt(np.pi), rtol=0.01)


def test_texture_ends_in_covariance_and_persistence_and_takes_batches():
    frames = np.random.default_rng(0).normal(size=(3, 40, 20))
    found, bands = texture(frames, LAYOUT), frames[1, :, 1:13]
    ending = [log_covariance(bands.reshape(40, 4, 3).mean(2)), persistence(bands)]
    np.testing.assert_allclose(found[1, 104:], np.concatenate(ending), atol=1e-5)
    assert np.isfinite(texture(frames[:, :1], LAYOUT)).all()


def test_each_family_has_the_same_squared_emphasis():
    families = np.split(emphasis(LAYOUT), np.cumsum([13, 7, 13, 7, 13, 7, 22, 22, 10]))
    assert [(family**2).sum() for family in families] == pytest.approx([1] * 10)


def test_segments_cover_each_excerpt_and_never_span_two():
    frames = np.arange(81, dtype=np.float32)[:, None] + np.zeros(20, np.float32)
    rows = Segments(LAYOUT)(np.stack([frames, frames + 1000]))
    starts = np.array([0, 10, 20, 30, 41, 1000, 1010, 1020, 1030, 1041])
    sampled, means, changes = rows[:, :160:20], rows[:, 160], rows[:, 200]
    assert means.tolist() == (starts + 19.5).tolist()
    assert changes.tolist() == [1] * 10
    assert ((sampled - starts[:, None]) // 5 == np.arange(8)).all()  # one from each eighth
