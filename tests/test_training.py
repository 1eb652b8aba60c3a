"""Batches, crops and the descent loop."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import Layout
from genre_ray.training import examples
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.descent import Schedule, backpropagate, decay_groups, descend
from genre_ray.training.examples import Examples, Neighbours
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from tests.frames import clustered, on_workers


def numbered(seed=0):
    """Each frame is its own (track, excerpt, frame, frames in the excerpt)."""
    random = np.random.default_rng(seed)
    shapes = zip(random.integers(1, 4, 70), random.integers(1, 30, 70), strict=True)
    return TrackFrames.of_arrays(
        [
            np.stack(np.broadcast_arrays(track, *np.indices(shape), shape[1]), -1)
            for track, shape in enumerate(shapes)
        ],
        Layout(4, 1),
    )


def epoch(rows, number=0):
    return [b for window in rows.windows(0, number) for b in rows.batches(window, 80, [number])]


def test_an_epoch_has_every_row_once_and_knows_its_track_and_excerpt(monkeypatch):
    monkeypatch.setattr(examples, "_WINDOW_VALUES", 3000)
    tracks = numbered()
    batches = epoch(Examples(tracks, Neighbours(), Workers(memory_gb=1e-9)))
    values = torch.cat([batch.values for batch in batches])
    assert sorted(values.tolist()) == np.concatenate(tracks.sources).tolist()
    assert sum(batch.size for batch in batches) == len(values)
    for batch in batches:
        assert batch.values[:, :2].T.tolist() == [batch.track.tolist(), batch.excerpt.tolist()]


def test_context_stops_at_the_ends_of_an_excerpt():
    rows = torch.cat(list(Examples(numbered(), Neighbours(3), Workers()).chunks())).view(-1, 3, 4)
    assert (rows[..., :2] == rows[:, 1:2, :2]).all()
    expected = (rows[:, 1:2, 2] + torch.tensor([-1, 0, 1])).clamp(min=0).minimum(rows[..., 3] - 1)
    assert (rows[..., 2] == expected).all()


@given(st.integers(0, 100), st.integers(2, 12))
def test_crops_are_fresh_runs_of_one_excerpt_whatever_the_workers(seed, crop):
    def crops(workers=Workers(), number=0):
        rows = Examples(numbered(seed), Neighbours(), workers, crop=crop)
        batches = epoch(rows, number)
        assert sum(batch.size for batch in batches) == rows.count
        for values, track, excerpt, *_ in batches:
            assert (values[..., :2] == torch.stack([track, excerpt], 1)[:, None]).all()
            run = (values[:, :1, 2] + torch.arange(crop)).minimum(values[..., 3] - 1)
            assert (values[..., 2] == run).all()
            assert (values[:, 0, 2] <= (values[:, 0, 3] - crop).clamp(min=0)).all()
        return sorted(torch.cat([batch.values[:, 0] for batch in batches]).tolist())

    shared = [crops(Workers(rank, 2)) for rank in range(2)]
    assert sorted(shared[0] + shared[1]) == crops() != crops(number=1)


def test_only_matrices_decay():
    layer = torch.nn.Linear(4, 3)
    weight, bias = (parameter.detach().clone() for parameter in layer.parameters())
    (0 * layer(torch.ones(4))).sum().backward()
    torch.optim.AdamW(decay_groups(layer, 0.3), 0.1).step()
    torch.testing.assert_close([layer.weight, layer.bias], [weight * (1 - 0.1 * 0.3), bias])


def normalising_network(checkpointer, stop_at=None):
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(24))
    workers, parameters = checkpointer.workers, list(network.parameters())

    def set_gradients(batch):
        loss = (network(batch.values) - 1).square().sum() / batch.size
        return {"loss": backpropagate(loss, parameters, workers)}

    def assess(number):
        if number == stop_at:
            raise KeyboardInterrupt
        return {}

    rows = Examples(clustered().tracks, Neighbours(), workers)
    optimizer = torch.optim.Adam(parameters)
    descend(network, optimizer, set_gradients, rows, Schedule(4, 200, 0), checkpointer, assess)
    return network.state_dict()


def test_workers_and_checkpoints_carry_buffers(tmp_path):
    first, second = on_workers(2, lambda workers: normalising_network(Checkpointer(workers)))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["0.running_mean"].mean() > 1

    with pytest.raises(KeyboardInterrupt):
        normalising_network(Checkpointer(folder=str(tmp_path), seconds=0), stop_at=3)
    resumed = normalising_network(Checkpointer(folder=str(tmp_path)), stop_at=1)
    torch.testing.assert_close(resumed, normalising_network(Checkpointer()))
