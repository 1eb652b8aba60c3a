"""`--objective autoencoder`: greedy layers, each learning from the codes of the one below."""

from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator

from genre_ray.encoders.autoencoder import (
    Data,
    Weights,
    batch_objective,
    initial_weights,
    sparse_objective,
)
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Context, Layers, Objective, Watcher
from genre_ray.encoders.sigmoid_stack import SigmoidStack
from genre_ray.features.layout import Layout
from genre_ray.storage.weights import Tensors
from genre_ray.training.checkpoints import Checkpointer, Entry
from genre_ray.training.descent import Schedule, descend
from genre_ray.training.examples import Batch, Examples, Neighbours
from genre_ray.training.layers import Scaler
from genre_ray.training.lbfgs import Lbfgs
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers, require_finite
from genre_ray.training.workload import Phase, Workload, reading_seconds

_ADAM_RATE = 1e-3
_STALL_ITERATIONS = 20
_INPUT_SPREAD = 0.5  # of standardised codes; at 1, β holds the layer above less near to ρ
_LEAST_SPREAD = 0.02  # of a unit's code; one that varies less is not blown up
_LOSS_NOISE = {torch.float32: 1e-7, torch.bfloat16: 1e-4}

_OnStep = Callable[[int, torch.Tensor], None]


class Autoencoders(Objective):
    revision: ClassVar = 2

    layers: Layers = (1000, 747)
    context: Context = 1
    autoencoder: Literal["sparse", "denoising", "rbm"] = Field(
        default="sparse", description="what each layer is"
    )
    beta: float = Field(default=3.0, ge=0, description="weight β of the sparsity penalty")
    rho: float = Field(default=0.1, gt=0, lt=1, description="target mean activation ρ")
    weight_decay: float = Field(
        default=3e-3, ge=0, description="weight decay λ of the autoencoders"
    )
    noise: float = Field(
        default=0.3, ge=0, lt=1, description="share of inputs that denoising blanks"
    )
    optimizer: Literal["auto", "lbfgs", "adam"] = Field(
        default="auto",
        description="auto is full-batch L-BFGS for sparse layers, else mini-batch Adam",
    )
    iterations: int = Field(default=300, ge=1, description="L-BFGS iterations a layer")
    passes: int = Field(default=20, ge=1, description="Adam's passes over the data a layer")
    pass_batch: int = Field(
        default=512, ge=2, description="frames in Adam's batch, over all workers"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.optimizer == "lbfgs" and self.autoencoder != "sparse":
            raise ValueError(f"a {self.autoencoder} layer draws new noise each step: use adam")
        return self

    @property
    def is_full_batch(self) -> bool:
        return self.autoencoder == "sparse" and self.optimizer != "adam"

    @property
    def steps(self) -> int:
        return self.iterations if self.is_full_batch else self.passes

    def stages(self) -> list[Objective]:
        return [self.with_(layers=self.layers[:n]) for n in range(1, len(self.layers) + 1)]

    def workload(self, tracks: TrackFrames) -> Workload:
        rows, reading = int(tracks.lengths.sum()), reading_seconds(tracks)
        batch = rows if self.is_full_batch else self.pass_batch
        return Workload(
            Phase(rows, inputs, self.steps, batch, 2 * inputs * units, 10 * inputs * units, reading)
            for inputs, units in pairwise([self.context * tracks.layout.width, *self.layers])
        )

    def build(self, layout: Layout) -> SigmoidStack:
        return SigmoidStack(layout.width, self.context, self.layers, torch.Generator())

    def train(
        self,
        tracks: TrackFrames,
        workers: Workers,
        cache: EncoderCache,
        watch: Watcher | None = None,
    ) -> Encoder:
        """Train the top layer on the codes of those below, which `cache` has or trains first."""
        depth, view = len(self.layers), Neighbours(self.context)
        if depth > 1:
            below = cache.trained(self.stages()[-2], tracks, workers)
        else:
            below = SigmoidStack(tracks.layout.width, self.context, (), torch.Generator())
            below.scaler.fit(Examples(tracks, view, workers, memory_share=0).chunks(), workers)

        dtype = workers.dtype(self.precision)
        scaler = deepcopy(below.scaler).to(workers.device)
        running = deepcopy(below).to(workers.device, dtype)
        inputs, units, scaled = below.units, self.layers[-1], self
        spread = Scaler(inputs).to(workers.device)

        def prepare(raw: torch.Tensor) -> torch.Tensor:
            codes = running.codes(scaler(raw).to(dtype))
            return spread(codes).to(dtype) if depth > 1 else codes

        if depth > 1:
            # β and λ are stated for inputs of unit variance. Codes vary far less, and a layer
            # that took them as they are would leave each unit near ρ, whatever it heard.
            codes = Examples(tracks, view, workers, prepare=prepare, memory_share=0)
            found = Scaler(inputs).to(workers.device).fit(codes.chunks(), workers, constant=0)
            if self.autoencoder == "rbm":  # whose visible units must be probabilities
                variance = float(found.scale.square().mean())
                scaled = self.with_(weight_decay=self.weight_decay * variance)
            else:
                found.scale.clamp_(min=_LEAST_SPREAD).div_(_INPUT_SPREAD)
                spread = found
        examples = Examples(tracks, view, workers, prepare=prepare)
        checkpointer = cache.checkpointer(self, workers, f" layer {depth} ({inputs}→{units})")
        stack = self.build(tracks.layout)

        def stacked(flat: torch.Tensor) -> Encoder:
            top = Weights.of(flat, inputs).unstandardised(spread)
            top = top._replace(decoder=top.encoder) if self.autoencoder == "rbm" else top
            stack.layers[-1].load_state_dict(top._asdict())
            histories = [*below.histories, checkpointer.history]
            return stack.restored(stack.state_dict() | below.state_dict(), histories)

        def on_step(step: int, flat: torch.Tensor) -> None:
            if watch:
                watch(step, stacked(flat))

        start = initial_weights(inputs, units, self.seed + depth - 1).to(workers.device)
        if not self.is_full_batch:
            return stacked(scaled._by_adam(start, examples, checkpointer, on_step))
        data = Data(examples.chunks, examples.count, inputs, dtype, lambda: examples.spare_bytes)
        return stacked(scaled._by_lbfgs(start, data, checkpointer, on_step))

    def _by_lbfgs(
        self, start: torch.Tensor, data: Data, checkpointer: Checkpointer, on_step: _OnStep
    ) -> torch.Tensor:
        resumed = checkpointer.resume()
        workers, history, noise = (
            checkpointer.workers,
            checkpointer.history,
            _LOSS_NOISE[data.dtype],
        )
        optimizer = Lbfgs(
            lambda flat: sparse_objective(flat, data, self, workers),
            resumed[1] if resumed else {"point": start},
            noise=noise,
            workers=workers,
        )
        terms, gradient = optimizer.current
        # A gradient that overflows would otherwise pass for a minimum.
        require_finite(
            terms["loss"] + 0 * float(gradient.sum()), "check the features, β and the weight decay"
        )
        while len(history) < self.iterations and (optimizer.step() or not history):
            checkpointer.record(optimizer.current.terms, examples=data.rows, total=self.iterations)
            if checkpointer.is_due():
                checkpointer.save({}, optimizer.state())
            on_step(len(history), optimizer.point)
            losses = [entry["loss"] for entry in history[-_STALL_ITERATIONS - 1 :]]
            if len(losses) > _STALL_ITERATIONS and losses[-1] > losses[0] * (1 - noise):
                break  # only rounding is left to chase
        checkpointer.finish()
        return optimizer.point

    def _by_adam(
        self, start: torch.Tensor, examples: Examples, checkpointer: Checkpointer, on_step: _OnStep
    ) -> torch.Tensor:
        flat, is_first = torch.nn.Parameter(start, False), len(self.layers) == 1

        def set_gradients(batch: Batch) -> Tensors:
            terms, flat.grad = batch_objective(
                flat, batch, self, examples.workers, is_first=is_first
            )
            return terms

        def assess(epoch: int) -> Entry:
            on_step(epoch, flat)
            return {}

        optimizer = torch.optim.Adam([flat], _ADAM_RATE, fused=True)
        schedule = Schedule(self.passes, self.pass_batch, self.seed)
        layer = torch.nn.ParameterList([flat])
        descend(layer, optimizer, set_gradients, examples, schedule, checkpointer, assess)
        return flat.detach()
