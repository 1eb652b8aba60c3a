"""torch's fused SGD and AdamW steps. Its optimiser classes take over a second to import."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from genre_ray.models.journal import Tensors


class Optimizer(ABC):
    """Updates weights in place from their `grad`. Only matrices decay."""

    def __init__(self, weights: Iterable[torch.Tensor], rate: float, decay: float) -> None:
        self._weights = sorted(weights, key=lambda weight: weight.ndim != 2)
        self._rate, self._decay = rate, decay
        self.state: Tensors = {}  # what a checkpoint needs

    @torch.no_grad()
    def step(self) -> None:
        matrices = sum(weight.ndim == 2 for weight in self._weights)
        for group, decay in ((slice(matrices), self._decay), (slice(matrices, None), 0.0)):
            if weights := self._weights[group]:
                options = {"lr": self._rate, "weight_decay": decay, "maximize": False}
                self._update(group, weights, fused=True, **options)
        for weight in self._weights:
            weight.grad = None  # the next gradient takes its memory, which is still in the cache

    @abstractmethod
    def _update(self, group: slice, weights: list[Any], **options: Any) -> None: ...

    def _zeros(self, name: str, *, is_scalar: bool = False) -> list[Any]:
        zeros = [w.new_zeros(() if is_scalar else w.shape) for w in self._weights]
        self.state |= {f"{number}.{name}": tensor for number, tensor in enumerate(zeros)}
        return zeros


class Sgd(Optimizer):
    def __init__(
        self, weights: Iterable[torch.Tensor], *, rate: float, decay: float, momentum: float
    ) -> None:
        super().__init__(weights, rate, decay)
        self._momentum, self._velocities = momentum, self._zeros("momentum_buffer")

    def _update(self, group: slice, weights: list[Any], **options: Any) -> None:
        options |= {"momentum": self._momentum, "dampening": 0, "nesterov": False}
        sgd(weights, [weight.grad for weight in weights], self._velocities[group], **options)


class AdamW(Optimizer):
    def __init__(self, weights: Iterable[torch.Tensor], *, rate: float, decay: float = 0) -> None:
        super().__init__(weights, rate, decay)
        self._means, self._squares = self._zeros("exp_avg"), self._zeros("exp_avg_sq")
        self._steps = self._zeros("step", is_scalar=True)

    def _update(self, group: slice, weights: list[Any], **options: Any) -> None:
        options |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
        moments = self._means[group], self._squares[group]
        gradients = [weight.grad for weight in weights]
        adamw(weights, gradients, *moments, [], self._steps[group], **options)
