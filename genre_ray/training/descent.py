"""The mini-batch loop, with early stopping and checkpoints, for every network that needs one."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from genre_ray.storage.weights import Tensors, prefixed, under
from genre_ray.training.checkpoints import Checkpointer, Entry
from genre_ray.training.examples import Batch, Examples
from genre_ray.training.workers import Workers, require_finite

MIN_GAIN = 1e-4
"""Kleć and Koržinek stop when the validation cost falls by no more than this."""


class Schedule(NamedTuple):
    epochs: int
    batch: int
    seed: int
    patience: int = 0
    scheduler: torch.optim.lr_scheduler.LRScheduler | None = None  # steps after each epoch


def descend(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    set_gradients: Callable[[Batch], dict[str, Any]],
    examples: Examples,
    schedule: Schedule,
    checkpointer: Checkpointer,
    assess: Callable[[int], Entry] = lambda epoch: {},
) -> None:
    """Train `network` in place.

    `set_gradients` leaves the whole batch's gradient in each parameter and returns its loss terms.
    With patience, `assess` must give a "validation_loss", and the best epoch's state is kept.
    """
    best: Tensors = {}
    state: dict[str, Any] = {"window": 0, "sums": {}, "best_loss": None, "stale": 0}
    if resumed := checkpointer.resume():
        state, best = resumed[0], under("best.", resumed[1])
        _restore(network, optimizer, schedule, *resumed)

    history = checkpointer.history
    while len(history) < schedule.epochs and not 0 < schedule.patience <= state["stale"]:
        epoch = len(history)
        windows = examples.windows(schedule.seed, epoch)
        sums: Counter[str] = Counter(state["sums"])
        seed = [schedule.seed, epoch, state["window"]]
        network.train()
        for batch in examples.batches(windows[state["window"]], schedule.batch, seed):
            for name, value in set_gradients(batch).items():
                sums[name] += value * (batch.size / examples.count)
            optimizer.step()
            optimizer.zero_grad()  # the next gradient takes this memory, which is in the cache
        network.eval()
        for buffer in network.buffers():  # such as running statistics, which each worker updates
            examples.workers.broadcast(buffer)
        state.update(window=state["window"] + 1, sums={k: float(v) for k, v in sums.items()})
        require_finite(state["sums"]["loss"], "lower the learning rate")
        if state["window"] < len(windows):
            checkpointer.advance(epoch + state["window"] / len(windows), schedule.epochs)
        else:
            entry = state["sums"] | assess(epoch + 1)
            checkpointer.record(entry, examples=examples.count, total=schedule.epochs)
            state.update(window=0, sums={}, stale=state["stale"] + 1)
            to_beat = math.inf if state["best_loss"] is None else state["best_loss"] - MIN_GAIN
            if schedule.patience and entry["validation_loss"] < to_beat:
                state.update(best_loss=entry["validation_loss"], stale=0)
                best = {name: tensor.clone() for name, tensor in network.state_dict().items()}
            if schedule.scheduler:
                schedule.scheduler.step()
        if checkpointer.is_due():
            rates, tensors = _snapshot(network, optimizer, schedule)
            checkpointer.save(state | rates, tensors | prefixed("best.", best))
    network.eval().load_state_dict(best or network.state_dict())
    checkpointer.finish()


def backpropagate(
    loss: torch.Tensor, parameters: list[nn.Parameter], workers: Workers
) -> torch.Tensor:
    """Set the gradients of the workers' summed `loss`, and return that sum, in one exchange."""
    parts = [*torch.autograd.grad(loss, parameters), loss.detach()]
    if workers.size > 1:
        joined = workers.sum(torch.cat([part.flatten() for part in parts]))
        pieces = joined.split([part.numel() for part in parts])
        parts = [piece.view_as(part) for piece, part in zip(pieces, parts, strict=True)]
    for parameter, gradient in zip(parameters, parts, strict=False):
        parameter.grad = gradient.contiguous()
    return parts[-1]


def decay_groups(network: nn.Module, decay: float) -> list[dict[str, Any]]:
    """An optimiser's parameter groups, in which biases do not decay."""
    return [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]


def _snapshot(
    network: nn.Module, optimizer: torch.optim.Optimizer, schedule: Schedule
) -> tuple[dict[str, Any], Tensors]:
    tensors, saved = prefixed("network.", network.state_dict()), optimizer.state_dict()
    for number, moments in saved["state"].items():
        tensors |= prefixed(f"optimizer.{number}.", moments)
    scheduler = schedule.scheduler and schedule.scheduler.state_dict()
    return {"groups": saved["param_groups"], "scheduler": scheduler}, tensors


def _restore(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    state: dict[str, Any],
    tensors: Tensors,
) -> None:
    network.load_state_dict(under("network.", tensors))
    numbers = (number for group in state["groups"] for number in group["params"])
    moments = {number: under(f"optimizer.{number}.", tensors) for number in numbers}
    optimizer.load_state_dict({"state": moments, "param_groups": state["groups"]})
    if schedule.scheduler:
        schedule.scheduler.load_state_dict(state["scheduler"])
