"""L-BFGS (Nocedal and Wright, "Numerical Optimization", algorithm 7.5), one iteration at a time.

torch's own evaluates the objective again at each call, and its line search stalls on the
rounding noise of bfloat16.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from genre_ray.storage.weights import Tensors
from genre_ray.training.checkpoints import Entry
from genre_ray.training.workers import Workers

_PAIRS = 10
_TRIALS = 12
_DECREASE = 1e-4
_CURVATURE = 0.9


class Evaluation(NamedTuple):
    terms: Entry  # "loss", and whatever else is worth logging
    gradient: torch.Tensor


class Lbfgs:
    """`noise` is the relative error of the loss. Within it, a step is judged by its slope."""

    def __init__(
        self,
        objective: Callable[[torch.Tensor], Evaluation],
        state: Tensors,
        *,
        noise: float = 1e-7,
        workers: Workers = Workers(),
    ) -> None:
        self._objective, self._noise, self._workers = objective, noise, workers
        self.point = state["point"]
        self.current = objective(self.point)
        self._pairs = [
            _pair(state[f"move.{n}"], state[f"change.{n}"]) for n in range(len(state) // 2)
        ]

    def state(self) -> Tensors:
        state = {"point": self.point}
        for number, (move, change, _) in enumerate(self._pairs):
            state |= {f"move.{number}": move, f"change.{number}": change}
        return state

    def step(self) -> bool:
        """False once no better point can be found at this precision."""
        if self._search(self._direction()):
            return True
        had_pairs = bool(self._pairs)
        self._pairs.clear()
        return had_pairs and self._search(self._direction())

    def _direction(self) -> torch.Tensor:
        direction = -self.current.gradient
        if not self._pairs:
            return direction / direction.norm().clamp(min=1e-30)
        shares = []
        for move, change, curvature in reversed(self._pairs):
            shares.append(float(move @ direction) / curvature)
            direction.sub_(change, alpha=shares[-1])
        _, change, curvature = self._pairs[-1]
        direction *= curvature / float(change @ change)
        for move, change, curvature in self._pairs:
            direction.add_(move, alpha=shares.pop() - float(change @ direction) / curvature)
        return direction

    def _search(self, direction: torch.Tensor) -> bool:
        """Find a step that meets the Wolfe conditions, or Hager and Zhang's approximate ones."""
        loss = self.current.terms["loss"]
        slope = self._workers.agree(float(self.current.gradient @ direction))
        if not slope < 0:
            return False
        low, high, length = 0.0, math.inf, 1.0
        for _ in range(_TRIALS):
            point = torch.add(self.point, direction, alpha=length)
            trial = self._objective(point)
            rise = trial.terms["loss"] - loss
            new_slope = self._workers.agree(float(trial.gradient @ direction))
            descends = rise <= _DECREASE * length * slope or (
                rise <= self._noise * abs(loss) and new_slope <= -0.8 * slope
            )
            if not (descends and math.isfinite(new_slope)):
                high = length
                excess = rise - slope * length  # over the tangent; gives a parabola's minimum
                share = -slope * length / (2 * excess) if excess > 0 else 0
                length = low + (high - low) * min(0.5, max(0.1, share))
            elif new_slope < _CURVATURE * slope:
                low = length
                length = min(4 * length, (low + high) / 2)
            else:
                pair = _pair(direction.mul_(length), trial.gradient - self.current.gradient)
                self._pairs = [*self._pairs, pair][-_PAIRS:]
                self.point, self.current = point, trial
                return True
        return False


def minimise(
    loss: Callable[[torch.Tensor], torch.Tensor], start: torch.Tensor, *, iterations: int
) -> torch.Tensor:
    """The point that L-BFGS reaches on a function of one vector, with autograd's gradient."""

    def objective(point: torch.Tensor) -> Evaluation:
        value = loss(point := point.detach().requires_grad_())
        return Evaluation({"loss": value.item()}, torch.autograd.grad(value, point)[0])

    optimizer = Lbfgs(objective, {"point": start})
    while iterations and optimizer.step():
        iterations -= 1
    return optimizer.point


def _pair(move: torch.Tensor, change: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, float]:
    return move, change, max(float(move @ change), 1e-30)
