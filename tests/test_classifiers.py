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
from genre_ray import GenreRayError
from genre_ray.classifiers.forest import Forest
from genre_ray.classifiers.methods import METHODS
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.classifiers.svm import Svm
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.stacking import Autoencoders
from genre_ray.evaluation.probe import C, fit_probe
from genre_ray.training import examples
from genre_ray.training.checkpoints import Checkpointer
from tests.frames import built, clustered, fitted, on_workers, probabilities, task_of, training_set


def small(method):
    return {"layers": (32,)} if "layers" in METHODS[method].model_fields else {}


@pytest.mark.parametrize("method", METHODS.names())
def test_every_method_learns_and_is_wholly_its_tensors(method):
    data = clustered(120)
    classifier = fitted(data.take(np.arange(90)), method, **small(method))
    test = data.take(np.arange(90, 120))
    found = probabilities(classifier, test)
    assert (found.argmax(1) == test.targets).mean() > 0.9
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-5)
    rebuilt = built(data, method, **small(method))
    rebuilt.load_state_dict(classifier.state_dict())
    np.testing.assert_array_equal(probabilities(rebuilt, test), found)
    frames = test.tracks.sources[0][None]
    assert np.isfinite(classifier.scores(frames[:, :1]).probabilities).all()
    assert classifier.embed(frames[:, :1]).shape == classifier.embed(frames[:, :99]).shape


@pytest.mark.parametrize("method", METHODS.names())
def test_no_method_joins_excerpts_so_their_order_does_not_matter(method):
    random = np.random.default_rng(0)
    tracks = [random.normal(size=(3, 51, 24)) + random.normal(size=(3, 1, 24)) for _ in range(12)]
    options = small(method) and {"layers": (8,), "context": 3, "epochs": 2}
    classifier = fitted(training_set(tracks, np.arange(12) % 2), method, **options)
    track = (tracks[0] + random.normal(size=(3, 51, 24))).astype(np.float32)
    for function in (classifier.embed, lambda each: classifier.scores(each).probabilities):
        np.testing.assert_allclose(function(track[[1, 0, 2]]), function(track), atol=2e-5)


@pytest.mark.parametrize("method", ["sae-dnn", "fft-dnn", "texture-net"])
@pytest.mark.parametrize("window_values", [1 << 26, 15_000])
def test_workers_do_not_change_the_weights_after_an_epoch(method, window_values, monkeypatch):
    monkeypatch.setattr(examples, "_WINDOW_VALUES", window_values)
    data, options = clustered(), {"layers": (16, 8), "epochs": 1, "batch": 16}
    expected = fitted(data, method, **options).state_dict()
    for count in (2, 3, 4):
        leader, *_ = on_workers(
            count, lambda own: fitted(data, method, checkpointer=Checkpointer(own), **options)
        )
        torch.testing.assert_close(leader.state_dict(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "rates"), [("constant", [0.03] * 3), ("cosine", [0.03, 0.0225, 0.0075])]
)
def test_a_step_is_the_papers_sgd(schedule, rates):
    data = clustered(6)
    trained = fitted(data, layers=(5,), epochs=3, patience=0, batch=1000, schedule=schedule)
    values = torch.from_numpy(StandardScaler().fit_transform(data.tracks.sources[0]))
    labels = torch.from_numpy(data.targets.repeat(data.tracks.lengths))
    weights = [weight.requires_grad_() for weight in built(data, layers=(5,)).parameters()]
    velocities = [0] * 4
    for rate in rates:
        w1, b1, w2, b2 = weights
        loss = torch.nn.functional.cross_entropy(
            torch.sigmoid(values @ w1.T + b1) @ w2.T + b2, labels
        )
        gradients = torch.autograd.grad(
            loss + 1e-4 / 2 * (w1.square().sum() + w2.square().sum()), weights
        )
        velocities = [0.5 * v + g for v, g in zip(velocities, gradients, strict=True)]
        weights = [w - rate * v for w, v in zip(weights, velocities, strict=True)]
    torch.testing.assert_close(list(trained.parameters()), weights, atol=2e-7, rtol=1e-6)


@pytest.mark.parametrize("method", ["sae-dnn", "texture-net"])
def test_a_network_starts_with_exactly_the_encoders_codes(method):
    objective = Autoencoders(layers=(16, 8), iterations=5)
    encoder, data = EncoderCache().trained(objective, clustered(seed=1).tracks), clustered(seed=2)
    network = fitted(data, method, encoder=encoder, epochs=1, rate=1e-20)
    values = torch.from_numpy(data.tracks.sources[0])
    own = getattr(network.encoder, "frames", network.encoder)
    torch.testing.assert_close(own(values), encoder(values))
    assert not torch.allclose(own.scaler.mean, encoder.scaler.mean, atol=0.01)


def test_early_stopping_keeps_the_best_epoch_and_the_scaler_ignores_validation():
    data, log = clustered(spread=0.1), Checkpointer()
    stopped = fitted(data, layers=(64,), patience=2, rate=0.5, checkpointer=log)
    losses = [entry["validation_loss"] for entry in log.history]
    assert len(losses) == np.argmin(losses) + 3 < 50
    shorter = fitted(data, layers=(64,), patience=50, rate=0.5, epochs=len(losses) - 2)
    torch.testing.assert_close(stopped.state_dict(), shorter.state_dict())
    training = np.concatenate(data.tracks.take(~data.is_validation).mapped(np.concatenate))
    np.testing.assert_allclose(stopped.encoder.scaler.mean, training.mean(0), rtol=1e-5)


@pytest.mark.parametrize("method", ["sae-dnn", "texture-net"])
def test_interrupted_fine_tuning_resumes_exactly(tmp_path, method):
    data = clustered()
    options = {"layers": (16,), "epochs": 6, "dropout": 0.2, "schedule": "cosine"}

    class Interrupted(Checkpointer):
        def save(self, *state):
            super().save(*state)
            if len(self.history) == 3:
                raise KeyboardInterrupt

    where = {"folder": str(tmp_path / "checkpoint"), "seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        fitted(data, method, checkpointer=Interrupted(**where), **options)
    resumed = fitted(data, method, checkpointer=Interrupted(**where), **options)
    torch.testing.assert_close(resumed.state_dict(), fitted(data, method, **options).state_dict())


def test_divergence_is_an_error():
    with pytest.raises(GenreRayError, match="lower the learning rate"):
        fitted(clustered(), layers=(8,), rate=1e30)


def test_frames_vote_by_majority_not_by_confidence():
    vote = SingleLabel(["a", "b"]).vote
    assert vote(np.array([[0.51, 0.49], [0.51, 0.49], [0.0, 1.0]])).probabilities.argmax() == 0
    assert vote(np.array([[0.6, 0.4], [0.1, 0.9]])).probabilities.argmax() == 1


@pytest.mark.parametrize("present", [[0, 1], [0, 1, 2, 3], [1, 3], [0, 2, 3]])
def test_the_svm_is_scikit_learns(present):
    random = np.random.default_rng(0)
    labels = random.choice(present, 300)
    vectors = ((random.normal(size=(300, 10)) + np.eye(10)[labels]) * np.arange(1, 11)).astype("f")
    theirs = make_pipeline(StandardScaler(), SVC(C=3)).fit(vectors[:200], labels[:200])
    ours = Svm(10)
    ours.fit(torch.from_numpy(vectors[:200]), labels[:200], np.arange(200), SingleLabel([*"abcd"]))
    predicted = ours(torch.from_numpy(vectors[200:])).argmax(1)
    np.testing.assert_array_equal(predicted, theirs.predict(vectors[200:]))


def test_the_forest_is_scikit_learns():
    data = clustered(spread=0.3)
    rows = data.tracks.mapped(np.concatenate)
    theirs = RandomForestClassifier(200, random_state=0).fit(
        np.concatenate(rows), data.targets.repeat(data.tracks.lengths)
    )
    others = clustered(seed=1).tracks.sources[0]
    ours = Forest().fit(rows, data.targets, task_of(data), 0)(others)
    np.testing.assert_allclose(ours, theirs.predict_proba(others), atol=1e-5)


def test_the_probe_is_scikit_learns_logistic_regression():
    data = clustered(spread=0.5)
    values, labels = np.concatenate(data.tracks.sources), data.targets.repeat(data.tracks.lengths)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / C, tol=1e-8)).fit(
        values, labels
    )
    ours = fit_probe(torch.from_numpy(values), labels, task_of(data))
    np.testing.assert_allclose(
        ours.logits(torch.from_numpy(values)).softmax(1), theirs.predict_proba(values), atol=0.02
    )


def test_calibration_finds_the_true_temperature():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, 4, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator).flatten().numpy()
    calibration = SingleLabel([*"abcd"]).calibrate(5 * logits, labels)
    assert calibration["gain"] == pytest.approx(0.2, rel=0.05)


def test_the_default_finds_rare_classes_with_fewer_landmarks_than_tracks():
    uneven = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [200, 30, 12]))
    data = clustered(labels=np.concatenate([uneven, np.arange(90) % 3]), spread=0.6)
    classifier = fitted(data.take(np.arange(242)), "texture-net", landmarks=100)
    test = data.take(np.arange(242, 332))
    right = probabilities(classifier, test).argmax(1) == test.targets
    assert len(classifier.ridge.machine["landmarks"]) == 100
    assert min(right[test.targets == label].mean() for label in range(3)) > 0.6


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
    bands = told.fit(frames, labels).classifier_.layout.bands
    assert list(bands) == [n for n, column in enumerate(transform.columns) if column.order == 1]
