"""The small modules that networks share. Their parameters take no gradient until training."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from torch import nn

from genre_ray.storage.weights import Tensors, under
from genre_ray.training.workers import Workers

Dropout = Callable[[torch.Tensor], torch.Tensor]
"""Given to `forward`, since its noise comes from the batch: see `Batch.uniform`."""


def keep_all(values: torch.Tensor) -> torch.Tensor:
    return values


def glorot(units: int, inputs: int, generator: torch.Generator) -> torch.Tensor:
    """Equation 5 of Kleć and Koržinek: uniform within ±sqrt(6 / (inputs + units))."""
    limit = math.sqrt(6 / (inputs + units))
    return torch.empty(units, inputs).uniform_(-limit, limit, generator=generator)


def affine(values: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """(..., inputs) -> values @ weight.T + bias."""
    if values.ndim == 2 and len(values) < len(weight):  # threads share the long side better
        return torch.addmm(bias[:, None], weight, values.T).T
    return nn.functional.linear(values, weight, bias)


class Dense(nn.Module):
    def __init__(self, inputs: int, units: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weight = nn.Parameter(glorot(units, inputs, generator), False)
        self.bias = nn.Parameter(torch.zeros(units), False)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return affine(values, self.weight, self.bias)


class Scaler(nn.Module):
    """(values − mean) / scale, column by column."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.mean).div_(self.scale)

    def fit(
        self, chunks: Iterable[torch.Tensor], workers: Workers = Workers(), *, constant: float = 1
    ) -> Self:
        """Mean and deviation over all workers' rows. A constant column's scale is `constant`."""
        sums = torch.zeros(3, len(self.mean), dtype=torch.float64, device=workers.device)
        for chunk in (chunk.float() for chunk in chunks):
            mean = chunk.mean(0)
            sums[0] += len(chunk)
            sums[1] += len(chunk) * mean.double()
            sums[2] += len(chunk) * mean.double() ** 2 + (chunk - mean).square_().sum(0)
        count, first, second = workers.sum(sums)
        mean = first / count
        scale = (second / count - mean**2).clamp(min=0).sqrt()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(scale > 1e-5 * mean.abs() + 1e-12, scale, constant))
        return self


class Arrays(nn.Module):
    """Buffers whose shapes the data decides, such as support vectors. Loading adopts any shape."""

    def __init__(self) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(_adopt)

    def keep(self, **arrays: Any) -> Self:
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(array))
        return self

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.get_buffer(name)


def _adopt(module: Arrays, state: Tensors, prefix: str, *_: Any) -> None:
    module.keep(**{name: t for name, t in under(prefix, state).items() if "." not in name})
