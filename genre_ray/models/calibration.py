"""Turning scores into probabilities, from the scores of held-out tracks."""

import numpy as np
import torch
from torch.nn import functional

from genre_ray.models.lbfgs import Evaluation, Lbfgs


def class_weights(labels: np.ndarray, classes: int, balance: float) -> torch.Tensor:
    """A class's frequency to the power -`balance`, scaled so that tracks weigh 1 on average."""
    weights = np.bincount(labels, minlength=classes).clip(min=1).astype(float) ** -balance
    return torch.tensor(weights / weights[labels].mean(), dtype=torch.float32)


def calibrate(
    scores: torch.Tensor, labels: np.ndarray, weights: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """A gain and a bias a class, for softmax(gain * scores + bias).

    The bias is a multiple of the log of `weights`, and undoes a lean towards common classes.
    Both have a weak prior, which keeps them finite when every held-out track is right.
    """
    lean = torch.zeros(scores.shape[1]) if weights is None else weights.log()
    targets = torch.from_numpy(labels)

    def objective(point: torch.Tensor) -> Evaluation:
        point = point.detach().requires_grad_()
        logits = point[0].exp() * scores + point[1] * lean
        loss = functional.cross_entropy(logits, targets, weights, reduction="sum") + point @ point
        return Evaluation({"loss": loss.item()}, torch.autograd.grad(loss, point)[0])

    optimizer = Lbfgs(objective, {"point": torch.zeros(2)})
    for _ in range(15):
        optimizer.step()
    return optimizer.point[0].exp(), optimizer.point[1] * lean
