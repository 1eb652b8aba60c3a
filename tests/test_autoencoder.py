import numpy as np
import pytest
import torch
from scipy.optimize import rosen, rosen_der

from genre_ray import Extraction, GenreRayError, Scattering, storage
from genre_ray.encoders.autoencoder import Data, Weights, initial_weights, sparse_objective
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.stacking import Autoencoders
from genre_ray.precision import has_bfloat16
from genre_ray.training.examples import Examples, Neighbours
from genre_ray.training.layers import Scaler
from genre_ray.training.lbfgs import Evaluation, Lbfgs
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.workflows.synthetic import STYLES, compose
from tests.frames import clustered, on_workers

SMALL = Autoencoders(layers=(16,), iterations=15, passes=6, pass_batch=64, precision="float32")


def pretrain_stack(tracks, settings, workers=Workers(), cache=EncoderCache(), watch=None):
    return cache.trained(settings, tracks, workers, watch)


def papers_loss(flat, values, settings):
    weights = Weights.of(flat, values.shape[1])
    codes = torch.sigmoid(values @ weights.encoder.T + weights.encoder_bias)
    error = codes @ weights.decoder + weights.decoder_bias - values
    target, found = torch.tensor(settings.rho, dtype=flat.dtype), codes.mean(0)
    divergence = torch.distributions.kl_divergence(
        *map(torch.distributions.Bernoulli, (target, found))
    )
    decay = weights.encoder.square().sum() + weights.decoder.square().sum()
    return (
        error.square().sum(1).mean() / 2
        + settings.weight_decay / 2 * decay
        + settings.beta * divergence.sum()
    )


def final_loss(encoder):
    return encoder.histories[-1][-1]["loss"]


@pytest.mark.parametrize("spare_bytes", [0, 3000, 1e9])
def test_the_hand_derived_gradient_is_autograds(spare_bytes):
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(101, 12, dtype=torch.float64, generator=generator)
    flat = initial_weights(12, 7, 0).double()
    flat = (flat + 0.1 * torch.randn(len(flat), generator=generator)).requires_grad_()
    expected = papers_loss(flat, values, SMALL)
    data = Data(lambda: values.split(40), 101, 12, torch.float64, lambda: spare_bytes)
    terms, gradient = sparse_objective(flat.detach(), data, SMALL, Workers())
    assert terms["loss"] == pytest.approx(expected.item(), rel=1e-12)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, flat)[0])


@pytest.mark.parametrize("count", [1, 2, 3, 5])  # there are three uneven blocks
def test_workers_do_not_change_loss_or_gradient(count):
    tracks, flat = clustered().tracks, initial_weights(24, 16, 0).requires_grad_()
    expected = papers_loss(flat, torch.from_numpy(np.concatenate(tracks.sources)), SMALL)
    (expected_gradient,) = torch.autograd.grad(expected, flat)

    def work(workers):
        examples = Examples(tracks, Neighbours(), workers)
        data = Data(examples.chunks, examples.count, 24, torch.float32)
        return sparse_objective(flat.detach(), data, SMALL, workers)

    for terms, gradient in on_workers(count, work):
        assert terms["loss"] == pytest.approx(expected.item(), rel=1e-5)
        torch.testing.assert_close(gradient, expected_gradient, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "changes", [{}, {"optimizer": "adam"}, {"autoencoder": "denoising"}, {"autoencoder": "rbm"}]
)
def test_workers_and_streaming_do_not_change_a_stack(changes):
    tracks, settings = clustered().tracks, SMALL.with_(layers=(16, 8), iterations=6, **changes)
    expected = pretrain_stack(tracks, settings).state_dict()
    streamed = pretrain_stack(tracks, settings, Workers(memory_gb=5e-5))
    for encoder in [
        streamed,
        *on_workers(3, lambda workers: pretrain_stack(tracks, settings, workers)),
    ]:
        torch.testing.assert_close(encoder.state_dict(), expected, rtol=1e-3, atol=1e-3)


def test_initial_weights_follow_equation_5():
    weights = Weights.of(initial_weights(747, 1000, 0), 747)
    limit = (6 / 1747) ** 0.5
    assert weights.encoder.abs().max() == pytest.approx(limit, rel=1e-3)
    assert weights.decoder.std() == pytest.approx(limit / 3**0.5, rel=1e-2)
    assert not weights.encoder_bias.any()


def test_lbfgs_solves_rosenbrock():
    def objective(point):
        return Evaluation(
            {"loss": rosen(point.numpy())}, torch.from_numpy(rosen_der(point.numpy()))
        )

    optimizer = Lbfgs(
        objective, {"point": torch.tensor([-1.2, 1.0, -1.2, 1.0], dtype=torch.float64)}
    )
    for _ in range(100):
        optimizer.step()
    np.testing.assert_allclose(optimizer.point, 1, atol=1e-5)


@pytest.fixture(scope="module")
def scattered():
    """Frames to train on, and held-out frames of other pieces."""
    pieces = [
        [
            compose(style, artist=artist, piece=piece, seconds=8)
            for style in STYLES
            for artist in range(5)
        ]
        for piece in range(3)
    ]
    frames = Scattering()(np.array(pieces))
    return TrackFrames.of_arrays(
        list(frames[:2].reshape(40, -1, 747)), Extraction().chosen.layout
    ), torch.tensor(frames[2]).flatten(0, 1)


def test_each_layer_learns_and_beta_sets_the_sparsity(scattered):
    tracks, held_out = scattered
    settings = Autoencoders(
        layers=(400, 200, 200), iterations=150, beta=30
    )  # few units need a high β
    encoder = pretrain_stack(tracks, settings)
    values = encoder.scaler(held_out)
    for layer in encoder.layers:
        codes = layer(values)
        error = codes @ layer.decoder + layer.decoder_bias - values
        assert error.square().mean() < 0.4 * values.var(0).mean()
        assert codes.mean() == pytest.approx(0.1, abs=0.05)
        values = codes
    free = pretrain_stack(tracks, settings.with_(layers=(400,), beta=0))
    assert free(held_out).mean() > 0.25


@pytest.mark.skipif(not has_bfloat16("cpu"), reason="this processor has no bfloat16")
def test_bfloat16_reaches_the_loss_of_float32(scattered):
    settings = Autoencoders(layers=(64,), iterations=100)
    low, full = (
        final_loss(pretrain_stack(scattered[0], settings.with_(precision=p)))
        for p in ("bfloat16", "float32")
    )
    assert low != full
    assert low == pytest.approx(full, rel=0.02)


@pytest.mark.parametrize(
    "changes",
    [{"optimizer": "adam"}, {"autoencoder": "denoising"}, {"autoencoder": "rbm"}, {"context": 3}],
)
def test_other_kinds_of_layer_learn_to_reconstruct(changes):
    encoder = pretrain_stack(clustered().tracks, SMALL.with_(passes=60, beta=0.1, **changes))
    history = encoder.histories[0]
    assert history[-1]["reconstruction"] < 0.6 * history[0]["reconstruction"]


def test_constant_columns_and_dead_units_stay_finite():
    values = torch.randn(50, 6, generator=torch.Generator().manual_seed(0))
    values[:, 2] = -9.3575
    scaled = Scaler(6).fit(values.split(7))(values)
    assert scaled[:, 2].abs().max() < 1e-5
    torch.testing.assert_close(scaled[:, 0].std(correction=0), torch.tensor(1.0))
    flat = initial_weights(6, 4, 0)
    Weights.of(flat, 6).encoder_bias[:2] = torch.tensor([-500.0, 500.0])
    terms, gradient = sparse_objective(
        flat, Data(lambda: [scaled], 50, 6, torch.float32), SMALL, Workers()
    )
    assert np.isfinite(terms["loss"])
    assert gradient.isfinite().all()


def test_a_non_finite_loss_is_an_error():
    tracks = clustered().tracks
    tracks.sources[0][0, 0] = np.nan
    with pytest.raises(GenreRayError, match="loss became nan"):
        pretrain_stack(tracks, SMALL)


@pytest.mark.parametrize("changes", [{}, {"autoencoder": "denoising"}])
def test_an_interrupted_stack_resumes_exactly(place, changes):
    tracks, settings = clustered().tracks, SMALL.with_(**changes)
    cache = EncoderCache(place, "data", logs=f"{place}/logs", checkpoint_seconds=0)
    steps = []

    def interrupt(step, _):
        steps.append(step)
        if steps == [1, 2, 3, 4]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pretrain_stack(tracks, settings, cache=cache, watch=interrupt)
    for other_cache, other in [
        (cache, settings.with_(beta=1)),
        (EncoderCache(place, "other"), settings),
    ]:
        assert other_cache.checkpointer(other, Workers()).resume() is None
    draft = f"{cache.checkpointer(settings, Workers()).folder}/.of-a-killed-worker.part"
    storage.write(draft, b"half")
    resumed = pretrain_stack(tracks, settings, cache=cache, watch=interrupt)
    assert not storage.is_file(draft)
    assert steps[4] >= 4
    torch.testing.assert_close(resumed.state_dict(), pretrain_stack(tracks, settings).state_dict())
    logged = b"".join(storage.read(file.uri) for file in storage.walk(f"{place}/logs"))
    assert (
        logged.count(b"mean_activation") == logged.count(b"examples_per_second") == settings.steps
    )


def test_stacks_share_their_lower_layers(tmp_path):
    tracks, cache = clustered().tracks, EncoderCache(str(tmp_path), "data")
    first, second = (
        pretrain_stack(tracks, SMALL.with_(layers=(16, top)), cache=cache) for top in (8, 4)
    )
    assert first.histories[0] == second.histories[0]  # down to its clock readings
    assert len(list((tmp_path / "layers").iterdir())) == 3


def test_deep_layers_keep_varying_and_decode_the_plain_codes_below():
    tracks = clustered().tracks
    recipe = Autoencoders(layers=(16, 12, 10, 16), iterations=60, precision="float32")
    stack = EncoderCache().trained(recipe, tracks)
    values = stack.scaler(torch.from_numpy(np.concatenate(tracks.sources)))
    for layer in stack.layers:
        codes = layer(values)
        error = (codes @ layer.decoder + layer.decoder_bias - values).square().mean()
        assert error < 0.4 * values.var(0).mean()
        assert codes.var(0).mean() > 0.01  # of 0.09 at most, at a mean of 0.1
        values = codes
