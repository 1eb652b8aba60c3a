"""The convolutional encoder and its objectives, without Ray."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch

from genre_ray import Extraction, Layout, Pretraining
from genre_ray.classifiers import texture_net
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.contrastive import contrastive_loss
from genre_ray.encoders.convolutional import BRANCH_UNITS
from genre_ray.encoders.distil import TargetedPassages
from genre_ray.encoders.invariants import invariants
from genre_ray.encoders.segments import SAMPLED_FRAMES, Passages
from genre_ray.encoders.self_supervised import augmented
from genre_ray.encoders.targets import with_targets
from genre_ray.training.layers import keep_all
from genre_ray.training.muon import orthogonalised
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.workflows.synthetic import STYLES, compose
from tests.frames import fitted, on_workers, probabilities, training_set

SCATTERING = Extraction().chosen
SMALL = {"layers": (8, 16), "precision": "float32", "pass_batch": 32}


@pytest.fixture(scope="module")
def pieces():
    """40 tracks, and so two blocks."""
    return [
        SCATTERING.transform(compose(style, artist=artist, piece=0, seconds=5).astype(np.float32))
        for artist in range(10)
        for style in STYLES
    ]


@pytest.fixture(scope="module")
def material(pieces, tmp_path_factory):
    """The teacher hears order 1, a third as often as scattering."""
    student = TrackFrames.of_arrays(pieces, SCATTERING.layout)
    layout = Layout(84, 3 * SCATTERING.layout.frame_seconds)
    teacher = TrackFrames.of_arrays([piece[1::3, 1:85] for piece in pieces], layout)
    taught = with_targets(student, teacher, str(tmp_path_factory.mktemp("targets")))
    return {"contrastive": student, "distil": taught}


def trained(material, name, workers=Workers(), cache=EncoderCache(), watch=None, **settings):
    objective = Pretraining(objective=name, **SMALL | {"passes": 2} | settings).chosen
    return cache.trained(objective, material[name], workers, watch)


def test_the_contrastive_loss_is_equation_1_without_a_tracks_other_pairs():
    generator, tracks = torch.Generator().manual_seed(0), torch.tensor([5, 7, 5, 9])
    pairs = torch.nn.functional.normalize(torch.randn(2, 4, 2, 6, generator=generator), dim=-1)
    terms = []
    for branch, example, side in np.ndindex(2, 4, 2):
        point = pairs[branch, example, side]
        positive = math.exp(point @ pairs[branch, example, 1 - side] / 0.3)
        negatives = (pairs[branch, tracks != tracks[example]] @ point / 0.3).exp().sum()
        terms.append(-math.log(positive / (positive + negatives)))
    assert contrastive_loss(pairs, tracks, 0.3) == pytest.approx(np.mean(terms), rel=1e-5)


def test_augmentation_shifts_all_rates_alike_and_equalises_order_1_alone():
    grid = torch.zeros(2, 3, 16, 4)
    grid[:, :, 8] = 1
    noise = torch.tensor([[0.999, 0, 0, 0.5, 0.5, 0.5, 0.5], [0.5, 0, 0, 1, 0.5, 0.5, 0.5]])
    shifted, louder = augmented(grid, noise, 2, 0)
    torch.testing.assert_close(shifted, grid[0].roll(-2, 1))
    torch.testing.assert_close(louder - grid[1], torch.tensor([0.3, 0, 0, 0]).expand(3, 16, 4))
    noise[:, :4] = torch.tensor([0.5, 0.25, 0.5, 0.5])
    masked = augmented(torch.ones(2, 3, 16, 4), noise, 2, 6)
    assert masked[0, 0, :, 0].tolist() == [1] * 4 + [0] * 3 + [1] * 9


def test_muon_keeps_singular_vectors_and_evens_their_values():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 13)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix[None])[0] @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < core.diag().min() < core.diag().max() < 1.25


@pytest.mark.parametrize("name", ["contrastive", "distil"])
def test_workers_do_not_change_the_encoder_even_if_one_has_no_tracks(material, name):
    (alone,) = on_workers(1, lambda workers: trained(material, name, workers))
    for encoder in on_workers(3, lambda workers: trained(material, name, workers)):
        torch.testing.assert_close(encoder.state_dict(), alone.state_dict(), atol=2e-3, rtol=0)
        assert encoder.summary()[0]["loss"] == pytest.approx(alone.summary()[0]["loss"], rel=1e-3)


@pytest.mark.parametrize("name", ["contrastive", "distil"])
def test_an_interrupted_run_resumes_to_the_same_encoder(material, name, tmp_path, said):
    def interrupt(step, _):
        if step == 2:
            raise KeyboardInterrupt

    cache = EncoderCache(str(tmp_path), checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        trained(material, name, cache=cache, watch=interrupt, passes=3)
    resumed = trained(material, name, cache=cache, passes=3)
    assert "resuming after step 1" in said[-1]
    torch.testing.assert_close(resumed.state_dict(), trained(material, name, passes=3).state_dict())


@pytest.mark.parametrize("name", ["contrastive", "distil"])
def test_the_loss_falls_and_the_default_method_learns_on_the_encoder(
    material, pieces, name, monkeypatch
):
    encoder = trained(material, name, passes=12, layers=(16, 64))
    first, *_, last = (entry["loss"] for entry in encoder.histories[0])
    assert last < 0.7 * first
    data = training_set(pieces, np.arange(40) % 4, SCATTERING.layout)
    model = fitted(data.take(np.arange(28)), "texture-net", encoder=encoder, epochs=2)
    unheard = data.take(np.arange(28, 40))
    assert (probabilities(model, unheard).argmax(1) == unheard.targets).mean() > 0.9
    torch.testing.assert_close(model.frozen.state_dict(), encoder.state_dict())
    assert not torch.equal(model.encoder.frame_output.weight, encoder.frame_output.weight)
    assert torch.equal(model.encoder.mixing.weight, encoder.mixing.weight)
    monkeypatch.setattr(texture_net, "_TUNES_ALL_FROM", 50)
    model = fitted(data, "texture-net", encoder=encoder, epochs=1)
    assert not torch.equal(model.encoder.mixing.weight, encoder.mixing.weight)


def test_invariants_span_fishers_discriminants_of_the_tracks():
    random, tracks = np.random.default_rng(0), np.arange(60).repeat(5)
    centres = random.normal(size=(60, 3)) @ random.normal(size=(3, 12))
    rows = 3 * centres[tracks] + random.normal(size=(300, 12)) @ random.normal(size=(12, 12))
    rows -= rows.mean(0)
    means = rows.reshape(60, 5, 12).mean(1)[tracks]
    within = (rows - means).T @ (rows - means) / 300
    within += 0.3 * within.diagonal().mean() * np.eye(12)
    expected = scipy.linalg.eigh(means.T @ means / 300, within)[1][:, -3:]
    blocks = zip(torch.tensor(rows).float().split(100), np.split(tracks, 3), strict=True)
    start = torch.tensor(random.normal(size=(3, 12))).float()
    found = invariants(blocks, start, Workers()).numpy()
    assert (rows @ found.T).var(0).mean() == pytest.approx(1, rel=1e-3)
    metrics = [each / np.trace(each) for each in (found.T @ found, expected @ expected.T)]
    np.testing.assert_allclose(*metrics, atol=1e-4)


def test_a_segments_texture_is_transposed_as_its_audio_would_be():
    def tone(bands):
        hertz = 1000 * 2 ** (bands / 8)
        return SCATTERING.transform(np.sin(np.arange(17 * 22050) * 2 * np.pi * hertz / 22050))

    view = Passages(SCATTERING.layout, hop=5, transpose=2)
    first, bands = -len(view.emphasis), len(view.steadier.layout.bands)
    peaks = [view(tone(n)[None])[:, first : first + bands].argmax(1) for n in (0, 1)]
    assert peaks[0][1] == peaks[1][0] != peaks[0][0]


def test_a_fixed_trunk_is_run_once_to_the_same_logits(material, pieces):
    data = training_set(pieces[:8], np.arange(8) % 4, SCATTERING.layout)
    model = fitted(data, "texture-net", encoder=trained(material, "distil"), epochs=1)
    rows = torch.from_numpy(model.view(pieces[9][None]))
    assert model.fixed(rows).shape[1] < rows.shape[1]
    torch.testing.assert_close(model.tuned(model.fixed(rows), keep_all), model(rows))


def test_codes_do_not_depend_on_the_level(material):
    encoder = trained(material, "contrastive")
    waveform = compose("techno", artist=20, piece=0, seconds=8).astype(np.float32)
    loud, quiet = (encoder.embed(SCATTERING.transform(gain * waveform)) for gain in (1, 0.05))
    assert np.linalg.norm(loud - quiet) < 0.01 * np.linalg.norm(loud)


def test_targets_are_the_teachers_frames_of_the_same_track_and_time(tmp_path):
    """The teacher's one column is a clock, which starts at 100 times the track's number."""
    numbers, layout = np.arange(70), Layout(1, 0.5)
    student = TrackFrames.of_arrays([np.full((2, 20, 1), n) for n in numbers], layout)
    clock = (np.arange(5)[:, None] + 0.5) * 2 + np.array([0, 30])[:, None, None]
    order = np.random.default_rng(0).permutation(70)
    teacher = TrackFrames.of_arrays([n + clock for n in order], Layout(1, 2.0))
    taught = with_targets(student, teacher.take(np.argsort(order)), str(tmp_path))
    frames = np.stack(taught.mapped(np.copy))
    assert frames.shape == (70, 2, 20, 1 + BRANCH_UNITS)
    times = frames[..., 0] + (np.arange(20) / 2).clip(1, 9) + np.array([[0], [30]])
    strongest = 1 + frames[..., 1:].std((0, 1, 2)).argmax()
    assert abs(np.corrcoef(times.ravel(), frames[..., strongest].ravel())[0, 1]) > 0.99999


def test_targets_stay_with_their_frames_when_silence_is_dropped():
    waveform = compose("techno", artist=0, piece=0, seconds=12).astype(np.float32)
    frames = SCATTERING.transform(np.pad(waveform, (5 * 22050, 0)))
    numbered = np.hstack([frames, np.arange(len(frames))[:, None].repeat(BRANCH_UNITS, 1)])
    view = TargetedPassages(SCATTERING.layout)
    (row,) = view(numbered[None].astype(np.float32))
    numbers = row[-(SAMPLED_FRAMES + 1) * BRANCH_UNITS :: BRANCH_UNITS][:-1].astype(int)
    sounding, steady = np.flatnonzero(view.steadier.sounding(frames)), view.steadier(frames)
    assert sounding[0] > 12
    expected = steady[np.searchsorted(sounding, numbers)].ravel()
    np.testing.assert_allclose(row[: len(expected)], expected, atol=1e-5)


def test_more_music_gets_a_larger_network_and_fewer_passes_unless_told(material):
    def sized(hours, **given):
        frames = hours * 3600 / SCATTERING.layout.frame_seconds
        tracks = replace(material["contrastive"], lengths=np.array([frames]))
        return Pretraining(objective="contrastive", **given).sized_for(tracks)

    small, large = sized(1), sized(670)
    assert small.layers < large.layers
    assert small.passes > large.passes
    told = sized(670, layers=(8, 16), passes=3)
    assert (told.layers, told.passes) == ((8, 16), 3)
