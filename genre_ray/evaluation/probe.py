"""The logistic-regression probe that scores an encoder's codes."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from genre_ray.classifiers.task import Task
from genre_ray.training.layers import Scaler
from genre_ray.training.lbfgs import Evaluation, Lbfgs
from genre_ray.training.workers import Workers

C = 0.01
"""As in scikit-learn. A track's frames are far from independent, so the penalty is strong."""

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-4
_WHITENING_ROWS = 8192


class Probe(NamedTuple):
    scaler: Scaler
    weight: torch.Tensor  # (classes, columns)
    bias: torch.Tensor

    def logits(self, values: torch.Tensor) -> torch.Tensor:
        return functional.linear(self.scaler(values), self.weight, self.bias)


def fit_probe(values: torch.Tensor, targets: np.ndarray, task: Task, *, c: float = C) -> Probe:
    """Minimise the mean loss + ‖W‖² / (2 c n) on standardised (n, columns) values."""
    workers, classes = Workers(device=str(values.device)), len(task.classes)
    rows, columns = values.shape
    dtype = workers.dtype("auto")
    chunks = values.split(1024)  # each stays in the cache between its two products
    scaler = Scaler(columns).to(values.device).fit(chunks, workers)
    inputs = [scaler(chunk).to(dtype) for chunk in chunks]
    # Rows come last, as (1, classes, rows): the products and the softmax are then far quicker.
    wanted, members = (
        torch.from_numpy(array).to(values.device).movedim(0, -1)[None].contiguous().split(1024, -1)
        for array in (targets, task.membership(targets).astype(np.float32))
    )
    penalty = 1 / (c * rows)

    # Codes are strongly correlated. Searching in whitened coordinates takes a tenth of the steps.
    sample = torch.cat([chunk[:: -(-rows // _WHITENING_ROWS)] for chunk in inputs])
    curvature = (sample.T @ sample).float() * (0.2 / classes / len(sample))
    # The last term outweighs the rounding of that product, so the factor exists.
    rounding = torch.finfo(dtype).eps * curvature.square().sum(1).max().sqrt()
    curvature.diagonal().add_(penalty + rounding)
    factor = torch.linalg.cholesky(curvature)

    def unpacked(point: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        whitened = point[classes:].view(columns, classes)
        return torch.linalg.solve_triangular(factor.T, whitened, upper=True).T, 4 * point[:classes]

    def objective(point: torch.Tensor) -> Evaluation:
        weight, bias = unpacked(point)
        low = weight.to(dtype).contiguous()
        loss, slope, bias_slope = weight.new_zeros(()), torch.zeros_like(low).float(), 0 * bias
        for chunk, target, member in zip(inputs, wanted, members, strict=True):
            logits = ((low @ chunk.T) + bias[:, None])[None]
            loss += task.loss(logits, target)
            error = task.probabilities(logits).sub_(member)[0]
            slope += error.to(dtype) @ chunk
            bias_slope += error.sum(1)
        whitened = torch.linalg.solve_triangular(
            factor, (slope / rows + penalty * weight).T, upper=False
        )
        total = float(loss / rows + penalty / 2 * weight.square().sum())
        return Evaluation({"loss": total}, torch.cat([4 * bias_slope / rows, whitened.flatten()]))

    optimizer = Lbfgs(objective, {"point": values.new_zeros(classes * (columns + 1))}, noise=1e-4)
    for _ in range(_MAX_ITERATIONS):
        before = optimizer.current.terms["loss"]
        if not optimizer.step() or before - optimizer.current.terms["loss"] < _TOLERANCE * before:
            break
    return Probe(scaler, *unpacked(optimizer.point))
