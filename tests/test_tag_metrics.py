"""Figures, intervals, calibration and thresholds for several labels a track."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from genre_ray import GenreRayError
from genre_ray.classifiers.multi_label import MultiLabel
from genre_ray.classifiers.ranking import Ranking, f1
from genre_ray.classifiers.task import HeldOut
from genre_ray.evaluation.probe import fit_probe


def task_of(truth):
    return MultiLabel([f"t{number}" for number in range(truth.shape[1])])


def held_out(probabilities, truth, groups=None, thresholds=None):
    every = np.arange(len(truth))
    groups = every if groups is None else groups
    return HeldOut(every, every % 2, truth, groups, probabilities, None, [], 0, thresholds)


def figures(probabilities, truth, **more):
    return task_of(truth).metrics(held_out(probabilities, truth, **more))


@given(st.integers(0, 1000), st.integers(1, 6))
def test_figures_are_scikit_learns_also_with_ties(seed, digits):
    random = np.random.default_rng(seed)
    truth = random.random((80, 5)) < [0.03, 0.1, 0.3, 0.5, 0.9]
    truth[0], truth[1] = True, False
    shares = expit(truth + random.normal(size=truth.shape)).round(digits)
    thresholds = random.uniform(0.3, 0.8, (2, 5))
    ours, decided = figures(shares, truth, thresholds=thresholds), shares > thresholds[[0, 1] * 40]
    for name, score, answers in [
        ("roc_auc", metrics.roc_auc_score, shares),
        ("pr_auc", metrics.average_precision_score, shares),
        ("f1", metrics.f1_score, decided),
    ]:
        assert ours[name] == pytest.approx(score(truth, answers, average="macro"))
        assert ours[f"micro_{name}"] == pytest.approx(score(truth, answers, average="micro"))
        each = [tag[name] for tag in ours["classes"].values()]
        assert each == pytest.approx(score(truth, answers, average=None))
        assert ours[f"{name}_interval"][0] <= ours[name] <= ours[f"{name}_interval"][1]
    assert task_of(truth).merit(shares, truth) == pytest.approx(ours["pr_auc"])
    assert [tag["chance"] for tag in ours["classes"].values()] == pytest.approx(truth.mean(0))
    json.dumps(ours, allow_nan=False)


def test_a_tag_on_no_test_track_or_on_all_is_not_scored():
    truth = np.array([[1, 0, 1], [0, 0, 1], [1, 0, 1], [0, 0, 1]], bool)
    shares = np.array([[0.9], [0.2], [0.8], [0.1]]).repeat(3, 1)
    ours = figures(shares, truth)
    assert (ours["scored_tags"], ours["roc_auc"], ours["pr_auc"]) == (1, 1, 1)
    assert [tag["roc_auc"] for tag in ours["classes"].values()] == [1, None, None]
    with pytest.raises(GenreRayError, match="all have the same tags"):
        figures(shares[:, 1:], truth[:, 1:])


def test_an_influence_is_the_derivative_by_a_tracks_weight():
    random = np.random.default_rng(0)
    truth = random.random((3, 30)) < 0.3
    scores = (truth + random.normal(size=truth.shape)).round(1)
    ranking, nudges = Ranking(scores, truth), 1 + 1e-6 * np.eye(30)
    for ours, score, answers in [
        (ranking.roc_auc(), metrics.roc_auc_score, scores),
        (ranking.pr_auc(), metrics.average_precision_score, scores),
        (f1(scores > 0.5, truth), metrics.f1_score, scores > 0.5),
    ]:
        moved = [score(truth.ravel(), answers.ravel(), sample_weight=[*w] * 3) for w in nudges]
        np.testing.assert_allclose(ours.influence, (np.array(moved) - ours.value) / 1e-6, atol=1e-6)


def test_intervals_cover_the_truth_only_if_they_know_of_artists():
    """An artist's five tracks share their tags and most of their error."""
    random, artists, covered = np.random.default_rng(0), np.arange(500) // 5, []
    for _ in range(150):
        truth = (random.random((100, 3)) < 0.3)[artists]
        error = 0.9 * random.normal(size=(100, 3))[artists] + 0.19**0.5 * random.normal(
            size=(500, 3)
        )
        found = [figures(expit(truth + error), truth, groups=own) for own in (artists, None)]
        ends = np.array([each["roc_auc_interval"] for each in found])
        covered.append((ends[:, 0] < norm.cdf(0.5**0.5)) & (norm.cdf(0.5**0.5) < ends[:, 1]))
    knowing, ignoring = np.mean(covered, 0)
    assert 0.9 < knowing < 0.99
    assert ignoring < 0.8


def test_a_paired_comparison_sees_a_gain_that_the_two_intervals_hide():
    random = np.random.default_rng(0)
    truth = random.random((300, 4)) < 0.2
    logits = truth + random.normal(size=truth.shape)
    better, worse = (held_out(expit(logits + gain * truth), truth) for gain in (0.1, 0))
    task = task_of(truth)
    found, ours, theirs = task.compare(better, worse), task.metrics(better), task.metrics(worse)
    assert found["difference"] == pytest.approx(ours["pr_auc"] - theirs["pr_auc"])
    assert ours["pr_auc_interval"][0] < theirs["pr_auc"]
    assert found["difference_interval"][0] > 0
    assert found["differences"]["roc_auc"]["difference_interval"][0] > 0
    assert task.compare(worse, worse)["difference_interval"] == (0, 0)


def test_the_confused_pair_comes_first():
    random = np.random.default_rng(0)
    truth = random.random((400, 4)) < 0.25
    decided = truth | (random.random(truth.shape) < 0.05)
    decided[:, 3] |= truth[:, 1]
    worst = figures(decided.astype(float), truth)["confusions"][0]
    assert (worst["tag"], worst["given"], worst["share"]) == ("t1", "t3", 1)
    assert worst["tracks"] == (truth[:, 1] & ~truth[:, 3]).sum()


def test_calibration_finds_the_true_probabilities_and_nearly_the_best_thresholds():
    random = np.random.default_rng(0)
    values = random.normal(size=(8000, 4))
    true = expit(values * [2, 1, 3, 1.5] + [-4, -2, 0, -3])
    truth, scores = random.random(true.shape) < true, torch.tensor(values * [9, 1, 0.1, 3] + 5)
    calibration = task_of(truth).calibrate(scores[:4000], truth[:4000])
    shares, true = calibration(scores[4000:]).sigmoid().numpy(), true[4000:]
    assert np.abs(shares - true).mean(0).max() < 0.015

    def expected_f1(decided):
        return 2 * (decided * true).sum(0) / (decided + true).sum(0)

    best = np.max([expected_f1(true > level) for level in np.linspace(0, 1, 101)], 0)
    assert (expected_f1(shares > calibration["thresholds"].numpy()) > best - 0.005).all()


def test_a_tag_that_cannot_be_heard_is_not_given_to_every_track():
    random = np.random.default_rng(0)
    truth = random.random((2000, 2)) < 0.1
    scores = torch.tensor(random.normal(size=truth.shape))
    calibration = task_of(truth).calibrate(scores, truth)
    shares = calibration(scores).sigmoid()
    np.testing.assert_allclose(shares.mean(0), truth.mean(0), atol=1e-3)
    assert (shares > calibration["thresholds"]).float().mean() < 0.25


@given(st.integers(0, 1000), st.integers(0, 12), st.sampled_from([0, 1e-9, 1, 1e6]))
def test_calibration_stays_finite_on_very_little(seed, count, size):
    random = np.random.default_rng(seed)
    truth = random.random((count, 4)) < [0, 0.2, 0.6, 1]
    scores = torch.tensor(size * (truth + random.normal(size=truth.shape) * (seed % 2)))
    calibration = task_of(truth).calibrate(scores, truth)
    assert all(each.isfinite().all() for each in calibration.buffers())
    assert (calibration["gain"] >= 0).all()


def test_the_probe_is_one_logistic_regression_a_tag():
    random = np.random.default_rng(0)
    values = random.normal(size=(1500, 12))
    truth = random.random((1500, 3)) < expit(values[:, :3] * 2 + [-4, -1, 1])
    inputs = torch.tensor(values, dtype=torch.float32)
    ours = fit_probe(inputs, truth, task_of(truth), c=0.1).logits(inputs).sigmoid().numpy()
    for own, wanted in zip(ours.T, truth.T, strict=True):
        theirs = (
            LogisticRegression(alpha=10).fit(scale(values), wanted).predict_proba(scale(values))
        )
        assert np.abs(own - theirs[:, 1]).mean() < 0.005
