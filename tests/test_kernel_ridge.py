from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge as Reference
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from genre_ray import Extraction, Layout
from genre_ray.classifiers.kernel_ridge import KernelRidge
from genre_ray.training import remembering
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.examples import Examples, Neighbours
from genre_ray.training.workers import Workers
from tests.frames import clustered, fitted, on_workers, probabilities, task_of, training_set

WIDTH = 6


def checkerboard(count, seed=0):
    points = np.random.default_rng(seed).uniform(-1, 1, (count, WIDTH)).astype(np.float32)
    return points, (points[:, :3].prod(1) > 0).astype(int)


def machine(points, labels, landmarks, workers=Workers()):
    data = training_set(points[:, None], labels, Layout(WIDTH, 1))
    data, ridge = replace(data, checkpointer=Checkpointer(workers)), KernelRidge(torch.ones(WIDTH))
    options = {"landmarks": landmarks, "class_weights": torch.ones(2), "seed": 0}
    return ridge, ridge.fit(
        Examples(data.tracks, Neighbours(), workers), data, task_of(data), **options
    )


@pytest.mark.parametrize(("count", "repeats"), [(90, 1), (300, 1), (30, 10)])
def test_with_every_track_a_landmark_it_is_scikit_learns_kernel_ridge(count, repeats):
    points, labels = (each.repeat(repeats, 0) for each in checkerboard(count))
    others, _ = checkerboard(20, 1)
    scale = StandardScaler().fit(points).transform

    def kernel(rows):  # a large constant is a bias that costs nothing
        return rbf_kernel(scale(rows).astype(float), scale(points), gamma=0.5 / WIDTH) + 1e6

    theirs = Reference(0.3, kernel="precomputed").fit(kernel(points), 2 * np.eye(2)[labels] - 1)
    ours, _ = machine(points, labels, len(points))
    np.testing.assert_allclose(
        ours(torch.tensor(others)), theirs.predict(kernel(others)), atol=2e-3
    )


def test_tracks_that_are_not_landmarks_count():
    others, truth = checkerboard(2000, 1)
    few, many = (machine(*checkerboard(count), 150)[0] for count in (150, 3000))
    right = [(each(torch.tensor(others)).argmax(1).numpy() == truth).mean() for each in (few, many)]
    assert right[1] > right[0] + 0.1


def test_the_number_of_workers_changes_nothing():
    points, labels = checkerboard(200)
    alone, (_, logits) = machine(points, labels, 50)
    for ridge, (_, own) in on_workers(3, lambda workers: machine(points, labels, 50, workers)):
        torch.testing.assert_close(
            ridge(torch.tensor(points)), alone(torch.tensor(points)), atol=2e-3, rtol=0
        )
        torch.testing.assert_close(own, logits, atol=5e-3, rtol=0)


def test_held_out_logits_know_nothing_of_arbitrary_labels():
    points, labels = checkerboard(300)[0], np.arange(300) % 2
    ridge, (scored, logits) = machine(points, labels, 300)
    assert (ridge(torch.tensor(points)).argmax(1).numpy() == labels).mean() > 0.7
    assert (logits.argmax(1).numpy() == labels[scored]).mean() == pytest.approx(0.5, abs=0.08)


def test_the_better_half_gains_say_unless_the_share_is_fixed():
    data = clustered(700, spread=0.5)
    assert fitted(data, "texture-net", layers=(8,), landmarks=1, rate=3e-3).share < 0.7
    assert fitted(data, "texture-net", layers=(8,), epochs=1, rate=1e-9).share > 0.86
    assert fitted(data, "texture-net", layers=(8,), epochs=1, svm_share=0.25).share == 0.25


def scattered(targets):
    layout, random = Extraction().chosen.layout, np.random.default_rng(0)
    frames = random.standard_normal((len(targets), 12, layout.width), np.float32) - 3
    return training_set(list(frames), targets, layout)


def test_on_few_tracks_a_fold_trains_no_network_and_scores_as_the_model_does():
    data, logs = scattered(np.arange(21) % 3), [Checkpointer(), Checkpointer()]
    model, fold = (
        fitted(replace(data, is_kept=is_kept), "texture-net", checkpointer=log)
        for is_kept, log in zip((True, False), logs, strict=True)
    )
    assert [bool(log.history) for log in logs] == [True, False]
    np.testing.assert_array_equal(probabilities(fold, data), probabilities(model, data))


@pytest.mark.parametrize(
    "options", [{"epochs": 2}, {"layers": (8,)}, {"svm_share": 0.5}, {"landmarks": 20}, "tags"]
)
def test_the_network_has_a_say_when_asked_for_or_with_many_tracks_or_tags(options):
    labels, log = np.arange(21) % 3, Checkpointer()
    data = scattered(np.eye(3, dtype=bool)[labels] if options == "tags" else labels)
    options = {} if options == "tags" else options
    assert (
        fitted(replace(data, is_kept=False), "texture-net", checkpointer=log, **options).share < 1
    )
    assert log.history


def test_rows_are_remembered_by_content_and_view():
    view, track = remembering.Remembered(Neighbours(3)), np.arange(4.0).reshape(1, 4, 1)
    assert view(track.copy()) is view(track)
    assert remembering.Remembered(Neighbours())(track).shape == (4, 1)


def test_folds_reuse_as_many_rows_as_fit_and_stale_ones_make_room(monkeypatch):
    made, memory = [], remembering._Memory()
    memory.most_bytes = 6 * 8
    monkeypatch.setattr(remembering, "_MEMORY", memory)
    view = remembering.Remembered(lambda track: made.append(track.item()) or track)

    def fold(numbers):
        made.clear()
        assert [view(np.array([n])).item() for n in numbers] == list(numbers)
        return made

    assert fold(range(10)) == list(range(10))
    assert fold(range(10)) == [6, 7, 8, 9]
    monkeypatch.setattr(remembering, "_STALE_SECONDS", 0)
    assert fold(range(20, 26)) == list(range(20, 26))
    assert fold(range(20, 26)) == []
