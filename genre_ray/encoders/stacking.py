"""Greedy pre-training: each layer learns from the codes of the one below."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from genre_ray import storage
from genre_ray.models.autoencoder import (
    Data,
    Weights,
    batch_objective,
    initial_weights,
    sparse_objective,
)
from genre_ray.models.descent import Schedule, descend
from genre_ray.models.encoder import Encoder, Layer
from genre_ray.models.examples import Batch, Examples, Neighbours, Scaler
from genre_ray.models.frames import TrackFrames
from genre_ray.models.journal import Entry, Journal, pack, unpack
from genre_ray.models.lbfgs import Lbfgs
from genre_ray.models.optimizers import AdamW
from genre_ray.models.settings import Pretraining
from genre_ray.models.team import Team, require_finite
from genre_ray.settings import fingerprint

_ADAM_RATE = 1e-3
_STALL_ITERATIONS = 20
_LOSS_NOISE = {torch.float32: 1e-7, torch.bfloat16: 1e-4}

Watcher = Callable[[int, torch.Tensor], None]


@dataclass(frozen=True)
class Shelf:
    """Where finished stacks and checkpoints are kept, each named for its data and settings."""

    folder: str
    data_key: str
    logs: str | None = None
    checkpoint_seconds: float = 60

    def key(self, settings: Pretraining) -> str:
        return fingerprint(self.data_key, settings)

    def uri(self, settings: Pretraining, kind: str = "layers") -> str:
        return storage.join(self.folder, kind, f"{self.key(settings)}.safetensors")

    def has(self, settings: Pretraining) -> bool:
        return storage.is_file(self.uri(settings))

    def get(self, settings: Pretraining) -> Encoder:
        tensors, notes = unpack(storage.read(self.uri(settings)))
        return Encoder.of(tensors, notes["histories"], settings.context)

    def put(self, settings: Pretraining, encoder: Encoder) -> None:
        histories = [layer.history for layer in encoder.layers]
        storage.write(self.uri(settings), pack(encoder.tensors(), {"histories": histories}))
        storage.delete(self.uri(settings, "checkpoints"))

    def journal(self, task: str, settings: Pretraining, team: Team) -> Journal:
        name = f"layer{len(settings.layers)}-{self.key(settings)[:8]}"
        return Journal(
            task,
            team,
            checkpoint=self.uri(settings, "checkpoints"),
            logs=self.logs and storage.join(self.logs, name),
            seconds=self.checkpoint_seconds,
        )


def pretrain_stack(
    tracks: TrackFrames,
    settings: Pretraining,
    team: Team = Team(),
    shelf: Shelf | None = None,
    *,
    title: str = "",
    watch: Callable[[int, Encoder], None] | None = None,
) -> Encoder:
    """Train the layers that `shelf` lacks. `watch` sees the stack after each top-layer step."""
    if shelf and team.agree(shelf.has(settings)):
        return shelf.get(settings)
    *lower, units = settings.layers
    view = Neighbours(settings.context)
    if lower:
        below = pretrain_stack(tracks, settings.with_(layers=lower), team, shelf, title=title)
    else:
        raw = Examples(tracks, view, team, budget_bytes=0)
        below = Encoder(Scaler.fit(raw.chunks(), raw.width, team), (), settings.context)

    dtype = team.dtype(settings.precision)
    running = below.to(team.device, dtype)
    examples = Examples(tracks, view, team, prepare=lambda raw: running.codes(raw).to(dtype))
    inputs = lower[-1] if lower else examples.width
    # λ is stated for inputs of unit variance. Codes vary far less, and at the full λ the third
    # layer's weights decay to nothing.
    variance = (
        float(Scaler.fit(examples.chunks(), inputs, team, constant=0).scale.square().mean())
        if lower
        else 1
    )
    scaled = settings.with_(weight_decay=settings.weight_decay * variance)
    task = title and f"{title} layer {len(settings.layers)} ({inputs}→{units})"
    journal = shelf.journal(task, settings, team) if shelf else Journal(task, team)

    def stacked(flat: torch.Tensor) -> Encoder:
        weights = Weights.of(flat, inputs)
        if settings.autoencoder == "rbm":
            weights = weights._replace(decoder=weights.encoder)
        return replace(below, layers=(*below.layers, Layer(weights, journal.history)))

    def on_step(step: int, flat: torch.Tensor) -> None:
        if watch:
            watch(step, stacked(flat))

    start = initial_weights(inputs, units, settings.seed + len(lower)).to(team.device)
    if settings.is_full_batch:
        data = Data(examples.chunks, examples.count, inputs, dtype, lambda: examples.spare_bytes)
        flat = _by_lbfgs(start, data, scaled, team, journal, on_step)
    else:
        flat = _by_adam(start, examples, scaled, team, journal, on_step)
    encoder = stacked(flat).to("cpu")
    if shelf and team.leads:
        shelf.put(settings, encoder)
    return encoder


def _by_lbfgs(
    start: torch.Tensor,
    data: Data,
    settings: Pretraining,
    team: Team,
    journal: Journal,
    on_step: Watcher,
) -> torch.Tensor:
    resumed = journal.resume()
    optimizer = Lbfgs(
        lambda flat: sparse_objective(flat, data, settings, team),
        resumed[0] if resumed else {"point": start},
        noise=_LOSS_NOISE[data.dtype],
        team=team,
    )
    terms, gradient = optimizer.current
    # A gradient that overflows would otherwise pass for a minimum.
    require_finite(
        terms["loss"] + 0 * float(gradient.sum()), "check the features, β and the weight decay"
    )
    while len(journal.history) < settings.iterations and (optimizer.step() or not journal.history):
        journal.record(optimizer.current.terms, examples=data.rows, total=settings.iterations)
        if journal.is_due():
            journal.save(optimizer.state(), {})
        on_step(len(journal.history), optimizer.point)
        losses = [entry["loss"] for entry in journal.history[-_STALL_ITERATIONS - 1 :]]
        if len(losses) > _STALL_ITERATIONS and losses[-1] > losses[0] * (
            1 - _LOSS_NOISE[data.dtype]
        ):
            break  # only rounding is left to chase
    journal.finish()
    return optimizer.point


def _by_adam(
    flat: torch.Tensor,
    examples: Examples,
    settings: Pretraining,
    team: Team,
    journal: Journal,
    on_step: Watcher,
) -> torch.Tensor:
    def set_gradients(batch: Batch) -> Entry:
        is_first = len(settings.layers) == 1
        terms, flat.grad = batch_objective(flat, batch, settings, team, is_first=is_first)
        return terms

    def assess(epoch: int) -> Entry:
        on_step(epoch, flat)
        return {}

    optimizer = AdamW([flat], rate=_ADAM_RATE)
    schedule = Schedule(settings.passes, settings.pass_batch, settings.seed)
    descend({"flat": flat}, optimizer, set_gradients, examples, schedule, team, journal, assess)
    return flat.detach()
