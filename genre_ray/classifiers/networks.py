"""The papers' network: sigmoid layers and a softmax over single frames, which then vote."""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch.nn import functional

from genre_ray.models.autoencoder import glorot
from genre_ray.models.classifier import Lesson, Verdict, majority
from genre_ray.models.descent import Schedule, descend
from genre_ray.models.examples import Batch, Examples, Neighbours, Scaler, View
from genre_ray.models.journal import Entry, Tensors
from genre_ray.models.optimizers import Optimizer, Sgd

Drop = Callable[[torch.Tensor], torch.Tensor]

_BFLOAT16_FROM_WEIGHTS = 200_000  # below this, converting costs more than the products save


def keep_all(values: torch.Tensor) -> torch.Tensor:
    return values


class FrameNetwork:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        settings = lesson.settings
        view = Neighbours(context_of(lesson))
        training, validation = examples_of(lesson, view)
        scaler = Scaler.fit(training.chunks(), training.width, lesson.team)
        generator = torch.Generator().manual_seed(settings.seed)
        weights = sigmoid_stack(lesson, scaler, generator)
        weights |= dense("output", lesson.classes, stack_width(weights), generator)
        weights = trainable(weights, lesson.team.device)
        network = cls(weights | scaler._asdict())
        optimizer = Sgd(
            weights.values(),
            rate=settings.value("rate"),
            decay=settings.value("decay"),
            momentum=settings.value("momentum"),
        )
        supervise(lesson, network.logits, weights, optimizer, training, validation)
        return cls({name: tensor.detach().cpu() for name, tensor in network.tensors.items()})

    def logits(self, examples: torch.Tensor, drop: Drop = keep_all) -> torch.Tensor:
        return linear(self.tensors, "output", self._codes(examples, drop))

    def classify(self, frames: np.ndarray) -> Verdict:
        return majority(self.logits(self._examples(frames)).softmax(1).numpy())

    def embed(self, frames: np.ndarray) -> np.ndarray:
        return self._codes(self._examples(frames)).mean(0).numpy()

    def first_layer(self, frames: np.ndarray) -> np.ndarray:
        values = standardised(self.tensors, self._examples(frames))
        return linear(self.tensors, "hidden0", values).sigmoid().numpy()

    def _codes(self, examples: torch.Tensor, drop: Drop = keep_all) -> torch.Tensor:
        return through_stack(self.tensors, standardised(self.tensors, examples), drop)

    def _examples(self, frames: np.ndarray) -> torch.Tensor:
        return torch.tensor(Neighbours(len(self.tensors["mean"]) // frames.shape[1])(frames))


def context_of(lesson: Lesson) -> int:
    return lesson.encoder.context if lesson.encoder else lesson.settings.value("context")


def examples_of(lesson: Lesson, view: View) -> tuple[Examples, Examples | None]:
    """Training and validation examples. With no early stopping, nothing is held back."""
    tracks, team = lesson.tracks, lesson.team
    if not lesson.settings.value("patience") or not lesson.is_validation.any():
        return Examples(tracks, view, team), None
    held = lesson.is_validation
    training, validation = (
        Examples(tracks.take(part), view, team, budget_bytes=int(team.budget_bytes() * part.mean()))
        for part in (~held, held)
    )
    return training, validation


def sigmoid_stack(lesson: Lesson, scaler: Scaler, generator: torch.Generator) -> Tensors:
    """Hidden layers for input standardised by `scaler`: the encoder's, or else random ones."""
    weights: Tensors = {}
    if lesson.encoder is None:
        sizes = pairwise([len(scaler.mean), *lesson.settings.value("layers")])
        for number, (inputs, units) in enumerate(sizes):
            weights |= dense(f"hidden{number}", units, inputs, generator)
        return weights
    depth = len(lesson.settings.layers or lesson.encoder.layers)
    for number, layer in enumerate(lesson.encoder.layers[:depth]):
        weights[f"hidden{number}.weight"] = layer.weights.encoder
        weights[f"hidden{number}.bias"] = layer.weights.encoder_bias
    # Re-expressed for this scaler, so that the network starts with exactly the encoder's codes.
    ours, theirs, first = scaler.to("cpu"), lesson.encoder.scaler, weights["hidden0.weight"]
    weights["hidden0.bias"] = weights["hidden0.bias"] + first @ theirs(ours.mean)
    weights["hidden0.weight"] = first * (ours.scale / theirs.scale)
    return weights


def dense(name: str, units: int, inputs: int, generator: torch.Generator) -> Tensors:
    return {f"{name}.weight": glorot(units, inputs, generator), f"{name}.bias": torch.zeros(units)}


def linear(tensors: Tensors, name: str, values: torch.Tensor) -> torch.Tensor:
    weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
    if values.ndim == 2 and len(values) < len(weight):  # threads share the long side better
        return torch.addmm(bias[:, None], weight, values.T).T
    return functional.linear(values, weight, bias)


def standardised(tensors: Tensors, examples: torch.Tensor) -> torch.Tensor:
    return Scaler(tensors["mean"], tensors["scale"])(examples)


def through_stack(tensors: Tensors, values: torch.Tensor, drop: Drop = keep_all) -> torch.Tensor:
    for number in range(_depth(tensors)):
        values = drop(linear(tensors, f"hidden{number}", values).sigmoid())
    return values


def stack_width(tensors: Tensors) -> int:
    return len(tensors[f"hidden{_depth(tensors) - 1}.bias"])


def _depth(tensors: Tensors) -> int:
    return sum(name.startswith("hidden") for name in tensors) // 2


def trainable(weights: Tensors, device: str) -> Tensors:
    return {name: value.to(device, copy=True).requires_grad_() for name, value in weights.items()}


def supervise(
    lesson: Lesson,
    logits: Callable[[torch.Tensor, Drop], torch.Tensor],
    weights: Tensors,
    optimizer: Optimizer,
    training: Examples,
    validation: Examples | None,
    class_weights: torch.Tensor | None = None,
) -> None:
    """Minimise the cross-entropy of `logits`, stopping early on the validation examples."""
    settings, team = lesson.settings, lesson.team
    parameters = list(weights.values())
    is_small = sum(map(torch.numel, parameters)) < _BFLOAT16_FROM_WEIGHTS
    precision = "float32" if settings.precision == "auto" and is_small else settings.precision
    is_low = team.dtype(precision) == torch.bfloat16
    dropout = settings.value("dropout")

    def summed_loss(values: torch.Tensor, labels: torch.Tensor, drop: Drop) -> torch.Tensor:
        with torch.autocast(values.device.type, torch.bfloat16, enabled=is_low):
            scores = logits(values, drop)
        return functional.cross_entropy(scores.float(), labels, class_weights, reduction="sum")

    def set_gradients(batch: Batch) -> dict[str, torch.Tensor]:
        def drop(values: torch.Tensor) -> torch.Tensor:
            return values * batch.uniform(*values.shape[1:]).ge_(dropout).div_(1 - dropout)

        loss = summed_loss(batch.values, batch.labels, drop if dropout else keep_all) / batch.size
        parts = [*torch.autograd.grad(loss, parameters), loss.detach()]
        if team.size > 1:
            joined = team.total(torch.cat([part.flatten() for part in parts]))
            pieces = joined.split([part.numel() for part in parts])
            parts = [piece.view_as(part) for piece, part in zip(pieces, parts, strict=True)]
        for parameter, gradient in zip(parameters, parts, strict=False):
            parameter.grad = gradient.contiguous()
        return {"loss": parts[-1]}

    @torch.no_grad()
    def assess(epoch: int) -> Entry:
        if validation is None:
            return {}
        total = torch.zeros((), device=team.device)
        for values, labels in validation.labelled_chunks():
            total += summed_loss(values, torch.from_numpy(labels).to(team.device), keep_all)
        return {"validation_loss": float(team.total(total)) / validation.count}

    patience = settings.value("patience") if validation else 0
    schedule = Schedule(settings.value("epochs"), settings.value("batch"), settings.seed, patience)
    descend(weights, optimizer, set_gradients, training, schedule, team, lesson.journal, assess)
