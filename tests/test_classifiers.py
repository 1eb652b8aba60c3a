from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import genre_ray
from genre_ray import GenreRayError, Pretraining, Training
from genre_ray.models import examples, texture_net
from genre_ray.models.calibration import calibrate
from genre_ray.models.classifier import Lesson, majority
from genre_ray.models.examples import Examples, Neighbours, Scaler
from genre_ray.models.forests import fit_forest, forest_probabilities
from genre_ray.models.journal import Journal
from genre_ray.models.methods import classifier_of
from genre_ray.models.network import sigmoid_stack, through_stack
from genre_ray.models.optimizers import AdamW, Sgd
from genre_ray.models.probe import C, fit_probe
from genre_ray.models.settings import METHODS
from genre_ray.models.stacking import pretrain_stack
from genre_ray.models.svm import fit_svm, svm_logits
from genre_ray.models.team import Team
from tests.signals import clustered_tracks, on_team


def lesson_on(tracks, method="sae-dnn", **options):
    held = np.arange(len(tracks)) % 7 == 0
    settings = Training(method=method, precision="float32", **options)
    return Lesson(tracks, held, np.arange(len(tracks)), int(tracks.labels.max()) + 1, 16, settings)


def fitted(lesson):
    return classifier_of(lesson.settings.method).fit(lesson)


def probabilities(classifier, tracks):
    return np.stack([verdict.probabilities for verdict in tracks.mapped(classifier.classify)])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_and_is_wholly_its_tensors(method):
    tracks = clustered_tracks(120)
    options = {"layers": (32,)} if METHODS[method].has_network else {}
    classifier = fitted(lesson_on(tracks.take(np.arange(90)), method, **options))
    test = tracks.take(np.arange(90, 120))
    found = probabilities(classifier, test)
    assert (found.argmax(1) == test.labels).mean() > 0.9
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-5)
    rebuilt = classifier_of(method)({name: t.clone() for name, t in classifier.tensors.items()})
    np.testing.assert_array_equal(probabilities(rebuilt, test), found)
    one_frame = test.sources[0][:1]
    assert np.isfinite(classifier.classify(one_frame).probabilities).all()
    assert classifier.embed(one_frame).shape == classifier.embed(test.sources[0][:99]).shape


@pytest.mark.parametrize("method", ["sae-dnn", "fft-dnn", "texture-net"])
@pytest.mark.parametrize("window_values", [1 << 26, 15_000])
def test_workers_do_not_change_the_weights_after_an_epoch(method, window_values, monkeypatch):
    monkeypatch.setattr(examples, "_WINDOW_VALUES", window_values)
    lesson = lesson_on(clustered_tracks(), method, layers=(16, 8), epochs=1, batch=16)
    expected = fitted(lesson).tensors
    for workers in (2, 3, 4):
        leader, *_ = on_team(
            workers, lambda team: fitted(replace(lesson, team=team, journal=Journal("", team)))
        )
        torch.testing.assert_close(leader.tensors, expected, rtol=1e-3, atol=1e-4)


def test_an_epoch_has_every_row_once(monkeypatch):
    monkeypatch.setattr(examples, "_WINDOW_VALUES", 15_000)
    tracks = clustered_tracks()
    rows = Examples(tracks, Neighbours(), Team(memory_gb=1e-9))
    batches = [b for window in rows.windows(0, 0) for b in rows.batches(window, 80, [0])]
    seen = {
        (row[0].item(), label.item()) for b in batches for row, label in zip(*b[:2], strict=True)
    }
    assert seen == {(row[0], tracks.labels[i]) for i, frames in tracks.each() for row in frames}
    assert sum(batch.size for batch in batches) == tracks.lengths.sum()


def test_a_step_is_the_papers_sgd():
    tracks = clustered_tracks(6)
    lesson = lesson_on(tracks, layers=(5,), epochs=3, patience=0, batch=1000)
    trained = fitted(lesson).tensors
    start = fitted(lesson_on(tracks, layers=(5,), epochs=1, patience=0, rate=1e-20)).tensors
    values = torch.from_numpy(StandardScaler().fit_transform(tracks.sources[0]))
    labels = torch.from_numpy(tracks.labels.repeat(tracks.lengths))
    names = ["hidden0.weight", "hidden0.bias", "output.weight", "output.bias"]
    weights, velocities = [start[name].clone().requires_grad_() for name in names], [0] * 4
    for _ in range(3):
        w1, b1, w2, b2 = weights
        loss = torch.nn.functional.cross_entropy(
            torch.sigmoid(values @ w1.T + b1) @ w2.T + b2, labels
        )
        gradients = torch.autograd.grad(
            loss + 1e-4 / 2 * (w1.square().sum() + w2.square().sum()), weights
        )
        velocities = [0.5 * v + g for v, g in zip(velocities, gradients, strict=True)]
        weights = [w - 0.03 * v for w, v in zip(weights, velocities, strict=True)]
    torch.testing.assert_close([trained[name] for name in names], weights, atol=2e-7, rtol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (Sgd, torch.optim.SGD, {"momentum": 0.9}),
        (Sgd, torch.optim.SGD, {"momentum": 0}),
        (AdamW, torch.optim.AdamW, {}),
    ],
)
def test_the_optimisers_are_torchs_and_spare_biases_the_decay(ours, theirs, options):
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(shape, generator=generator) for shape in [(4,), (3, 4)]]
    bias, matrix = expected = [weight.clone() for weight in weights]
    groups = [{"params": [bias], "weight_decay": 0}, {"params": [matrix], "weight_decay": 0.3}]
    optimizers = ours(weights, rate=0.1, decay=0.3, **options), theirs(groups, lr=0.1, **options)
    for _ in range(4):
        for weight, twin in zip(weights, expected, strict=True):
            weight.grad = torch.randn(weight.shape, generator=generator)
            twin.grad = weight.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(weights, expected)


def test_a_network_starts_with_exactly_the_encoders_codes():
    encoder = pretrain_stack(clustered_tracks(seed=1), Pretraining(layers=(16, 8), iterations=5))
    lesson = replace(lesson_on(clustered_tracks(seed=2)), encoder=encoder)
    values = torch.from_numpy(lesson.tracks.sources[0])
    scaler = Scaler.fit(iter([values]), 24)
    codes = through_stack(sigmoid_stack(lesson, scaler, torch.Generator()), scaler(values))
    torch.testing.assert_close(codes, encoder.codes(values))


def test_early_stopping_keeps_the_best_epoch_and_the_scaler_ignores_validation():
    tracks = clustered_tracks(spread=0.1)
    lesson = lesson_on(tracks, layers=(64,), patience=2, rate=0.5)
    stopped = fitted(lesson)
    losses = [entry["validation_loss"] for entry in lesson.journal.history]
    assert len(losses) == np.argmin(losses) + 3 < 50
    shorter = fitted(lesson_on(tracks, layers=(64,), patience=50, rate=0.5, epochs=len(losses) - 2))
    torch.testing.assert_close(stopped.tensors, shorter.tensors)
    training = np.concatenate(tracks.take(~lesson.is_validation).mapped(np.copy))
    np.testing.assert_allclose(stopped.tensors["mean"], training.mean(0), rtol=1e-5)


@pytest.mark.parametrize("method", ["sae-dnn", "texture-net"])
def test_interrupted_fine_tuning_resumes_exactly(tmp_path, method):
    lesson = lesson_on(clustered_tracks(), method, layers=(16,), epochs=6, dropout=0.2)

    class Interrupted(Journal):
        def save(self, *state):
            super().save(*state)
            if len(self.history) == 3:
                raise KeyboardInterrupt

    where = {"checkpoint": str(tmp_path / "checkpoint"), "seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        fitted(replace(lesson, journal=Interrupted("", Team(), **where)))
    resumed = fitted(replace(lesson, journal=Interrupted("", Team(), **where)))
    torch.testing.assert_close(resumed.tensors, fitted(lesson).tensors)


def test_divergence_is_an_error():
    with pytest.raises(GenreRayError, match="lower the learning rate"):
        fitted(lesson_on(clustered_tracks(), layers=(8,), rate=1e30))


def test_frames_vote_by_majority_not_by_confidence():
    verdict = majority(np.array([[0.51, 0.49], [0.51, 0.49], [0.0, 1.0]]))
    assert verdict.probabilities.argmax() == 0
    assert majority(np.array([[0.6, 0.4], [0.1, 0.9]])).probabilities.argmax() == 1


@pytest.mark.parametrize("present", [[0, 1], [0, 1, 2, 3], [1, 3], [0, 2, 3]])
def test_the_svm_is_scikit_learns(present):
    random = np.random.default_rng(0)
    labels = random.choice(present, 300)
    vectors = (random.normal(size=(300, 10)) + np.eye(10)[labels]).astype(np.float32) * np.arange(
        1, 11, dtype="f"
    )
    theirs = make_pipeline(StandardScaler(), SVC(C=3)).fit(vectors[:200], labels[:200])
    ours = fit_svm(torch.from_numpy(vectors[:200]), labels[:200], np.arange(200), 4)
    predicted = np.array([svm_logits(ours, torch.from_numpy(v)).argmax() for v in vectors[200:]])
    np.testing.assert_array_equal(predicted, theirs.predict(vectors[200:]))


def test_the_forest_is_scikit_learns():
    tracks = clustered_tracks(spread=0.3)
    rows = tracks.mapped(np.copy)
    theirs = RandomForestClassifier(200, random_state=0).fit(
        np.concatenate(rows), tracks.labels.repeat(tracks.lengths)
    )
    others = clustered_tracks(seed=1).sources[0]
    ours = forest_probabilities(fit_forest(rows, lesson_on(tracks)), others)
    np.testing.assert_allclose(ours, theirs.predict_proba(others), atol=1e-5)


def test_the_probe_is_scikit_learns_logistic_regression():
    tracks = clustered_tracks(spread=0.5)
    values, labels = np.concatenate(tracks.sources), tracks.labels.repeat(tracks.lengths)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=C, tol=1e-8)).fit(values, labels)
    ours = fit_probe(torch.from_numpy(values), torch.from_numpy(labels), 3)
    np.testing.assert_allclose(
        ours.probabilities(torch.from_numpy(values)), theirs.predict_proba(values), atol=0.02
    )


def test_calibration_finds_the_true_temperature():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, 4, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator).flatten().numpy()
    gain, _ = calibrate(5 * logits, labels)
    assert gain == pytest.approx(0.2, rel=0.05)


def test_the_default_finds_rare_classes_even_when_its_svm_sees_a_sample(monkeypatch):
    monkeypatch.setattr(texture_net, "SVM_TRACKS", 100)
    labels = np.concatenate(
        [
            np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [200, 30, 12])),
            np.arange(90) % 3,
        ]
    )
    tracks = clustered_tracks(labels=labels, spread=0.6)
    classifier = fitted(lesson_on(tracks.take(np.arange(242)), "texture-net"))
    test = tracks.take(np.arange(242, 332))
    right = probabilities(classifier, test).argmax(1) == test.labels
    assert len(classifier.tensors["svm.support"]) <= 100
    assert min(right[test.labels == label].mean() for label in range(3)) > 0.6


@pytest.mark.parametrize("pooled", [True, False])
def test_estimators_cross_validate_in_a_pipeline(music, pooled):
    catalog = genre_ray.read_catalog(music)
    last = (
        [StandardScaler(), SVC()]
        if pooled
        else [genre_ray.TrackClassifier(options={"layers": (16,)})]
    )
    pipeline = make_pipeline(genre_ray.FeatureTransformer(pooled=pooled), *last)
    scores = cross_val_score(
        pipeline, catalog["location"].to_pylist(), catalog["genre"].to_pylist(), cv=2
    )
    assert scores.mean() > 0.7


def test_the_estimator_finds_order_1_by_the_settings_and_never_guesses():
    shape = {"q": (4, 2), "window": 1024}
    transform = genre_ray.Scattering(**shape)
    frames = list(transform(np.random.default_rng(0).normal(size=(8, 4000))))
    labels, options = [0, 1] * 4, {"layers": (4,), "epochs": 1}
    with pytest.raises(GenreRayError, match="give the settings"):
        genre_ray.TrackClassifier(options=options).fit(frames, labels)
    told = genre_ray.TrackClassifier(options=options, extraction=genre_ray.Extraction(**shape))
    bands = told.fit(frames, labels).classifier_.tensors["bands"]
    assert bands == sum(column.order == 1 for column in transform.columns)
