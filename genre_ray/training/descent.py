"""The mini-batch loop, with early stopping and checkpoints, for every network that needs one."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from genre_ray.models.examples import Batch, Examples
from genre_ray.models.journal import Entry, Journal, Tensors, prefixed, under
from genre_ray.models.optimizers import Optimizer
from genre_ray.models.team import Team, require_finite

MIN_GAIN = 1e-4
"""Kleć and Koržinek stop when the validation cost falls by no more than this."""


class Schedule(NamedTuple):
    epochs: int
    batch: int
    seed: int
    patience: int = 0


def descend(
    weights: Tensors,
    optimizer: Optimizer,
    set_gradients: Callable[[Batch], dict[str, Any]],
    examples: Examples,
    schedule: Schedule,
    team: Team,
    journal: Journal,
    assess: Callable[[int], Entry] = lambda epoch: {},
) -> None:
    """Train `weights` in place.

    `set_gradients` leaves the whole batch's gradient in each weight and returns its loss terms.
    With patience, `assess` must give a "validation_loss", and the best epoch's weights are kept.
    """
    best: Tensors = {}
    state: dict[str, Any] = {"window": 0, "sums": {}, "best_loss": None, "stale": 0}
    if resumed := journal.resume():
        tensors, state = resumed
        _assign(weights, under("weights.", tensors))
        _assign(optimizer.state, under("optimizer.", tensors))
        best = under("best.", tensors)

    while len(journal.history) < schedule.epochs and not 0 < schedule.patience <= state["stale"]:
        epoch = len(journal.history)
        windows = examples.windows(schedule.seed, epoch)
        sums: Counter[str] = Counter(state["sums"])
        seed = [schedule.seed, epoch, state["window"]]
        for batch in examples.batches(windows[state["window"]], schedule.batch, seed):
            for name, value in set_gradients(batch).items():
                sums[name] += value * (batch.size / examples.count)
            optimizer.step()
        state.update(window=state["window"] + 1, sums={k: float(v) for k, v in sums.items()})
        require_finite(state["sums"]["loss"], "lower the learning rate")
        if state["window"] < len(windows):
            journal.advance(epoch + state["window"] / len(windows), schedule.epochs)
        else:
            entry = state["sums"] | assess(epoch + 1)
            journal.record(entry, examples=examples.count, total=schedule.epochs)
            state.update(window=0, sums={}, stale=state["stale"] + 1)
            to_beat = math.inf if state["best_loss"] is None else state["best_loss"] - MIN_GAIN
            if schedule.patience and entry["validation_loss"] < to_beat:
                state.update(best_loss=entry["validation_loss"], stale=0)
                best = {name: weight.detach().clone() for name, weight in weights.items()}
        if journal.is_due():
            tensors = prefixed("weights.", weights) | prefixed("best.", best)
            journal.save(tensors | prefixed("optimizer.", optimizer.state), state)
    _assign(weights, best)
    journal.finish()


def _assign(weights: Tensors, values: Tensors) -> None:
    for name, value in values.items():
        weights[name].data.copy_(value)
