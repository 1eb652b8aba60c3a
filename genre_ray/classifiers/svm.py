"""RBF support-vector machines on one vector a track. scikit-learn fits; plain tensors predict."""

from itertools import combinations

import numpy as np
import torch
from torch import nn

from genre_ray.classifiers.task import Calibration, Task
from genre_ray.training.layers import Arrays, Scaler

_C = 3.0
_CALIBRATION_FOLDS = 5


class Svm(nn.Module):
    """With C = 3 and scikit-learn's default width, calibrated by inner folds.

    Classes are one against one, and each tag is against the tracks that lack it.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scaler, self.machine, self.calibration = Scaler(width), Arrays(), Calibration()

    def fit(
        self,
        vectors: torch.Tensor,
        targets: np.ndarray,
        groups: np.ndarray,
        task: Task,
        *,
        emphasis: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
    ) -> None:
        """`emphasis` is each standardised column's share of the squared distance."""
        emphasis = torch.ones(vectors.shape[1]) if emphasis is None else emphasis
        variance = self.scaler.fit([vectors])(vectors).square().mean(0) @ emphasis
        self.scaler.scale.mul_((variance.clamp(min=1e-12) / emphasis).sqrt())
        points = self.scaler(vectors)
        kernel, classes = _kernel(points, points), len(task.classes)
        solved, members = _duels if task.is_exclusive else _tag_machines, task.membership(targets)

        part = np.unique(groups, return_inverse=True)[1] % _CALIBRATION_FOLDS
        scores = torch.zeros(len(targets), classes)
        is_scored = np.zeros(len(targets), bool)
        for number in np.unique(part):
            held, rest = np.flatnonzero(part == number), np.flatnonzero(part != number)
            if (known := members[rest].any(0)).sum() > 1:
                machine = solved(kernel[rest][:, rest], targets[rest], classes)
                support = rest[machine["support"].numpy()]
                scores[held] = _margins(machine, kernel[held][:, support])
                is_scored[held] = members[held][:, known].any(1)
        self.calibration = task.calibrate(
            scores[is_scored], targets[is_scored], weights, among=targets
        )
        machine = solved(kernel, targets, classes)
        self.machine = machine.keep(support=points[machine["support"]])

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        """(tracks, width) -> (tracks, classes) logits."""
        similarities = _kernel(self.scaler(vectors), self.machine["support"])
        return self.calibration(_margins(self.machine, similarities))


def _kernel(points: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """exp(−‖p − o‖²), as (points, others)."""
    lengths, other_lengths = (torch.linalg.vector_norm(p, dim=1) ** 2 for p in (points, others))
    return (points @ others.T).mul_(2).sub_(lengths[:, None]).sub_(other_lengths).exp_()


def _tag_machines(kernel: torch.Tensor, members: np.ndarray, tags: int) -> Arrays:
    from sklearn import config_context
    from sklearn.svm import SVC

    similarities = kernel.double().numpy()  # or libsvm would copy them for each tag
    coefficients = np.zeros(members.shape, np.float32)
    offsets = np.where(members.all(0), 1, -1).astype(np.float32)  # for a tag with one side only
    with config_context(assume_finite=True):
        for tag in np.flatnonzero(members.any(0) & ~members.all(0)):
            fitted = SVC(C=_C, kernel="precomputed").fit(similarities, members[:, tag])
            coefficients[fitted.support_, tag] = fitted.dual_coef_[0]
            offsets[tag] = fitted.intercept_[0]
    support = np.flatnonzero(coefficients.any(1))
    return Arrays().keep(support=support, coefficients=coefficients[support], offsets=offsets)


def _duels(kernel: torch.Tensor, labels: np.ndarray, classes: int) -> Arrays:
    from sklearn.svm import SVC

    fitted = SVC(C=_C, kernel="precomputed").fit(kernel.numpy(), labels)
    present = fitted.classes_
    sign = -1 if len(present) == 2 else 1  # scikit-learn flips libsvm's sign for two classes
    # coefficients[v, c]: support vector v's weight, for its own class, in the duel with class c.
    owner = np.repeat(np.arange(len(present)), fitted.n_support_)
    coefficients = np.zeros((len(owner), classes), np.float32)
    # A class that training lacked loses every duel.
    offsets = np.zeros((classes, classes), np.float32)
    offsets[present] += 3
    offsets[:, present] -= 3
    offsets[np.setdiff1d(np.arange(classes), present)] -= 3
    for pair, (i, j) in enumerate(combinations(range(len(present)), 2)):
        coefficients[owner == i, present[j]] = sign * fitted.dual_coef_[j - 1, owner == i]
        coefficients[owner == j, present[i]] = -sign * fitted.dual_coef_[i, owner == j]
        offsets[present[i], present[j]] = sign * fitted.intercept_[pair]
        offsets[present[j], present[i]] = -sign * fitted.intercept_[pair]
    return Arrays().keep(
        support=fitted.support_.astype(int),
        owner=present[owner],
        coefficients=coefficients,
        offsets=offsets,
    )


def _margins(machine: Arrays, similarities: torch.Tensor) -> torch.Tensor:
    """(tracks, classes): each tag's margin, or each class's in its hardest duel.

    A class that wins all its duels has the largest, as it has the most votes in libsvm.
    """
    if machine["offsets"].ndim == 1:
        return similarities @ machine["coefficients"] + machine["offsets"]
    classes = len(machine["offsets"])
    owned = [machine["owner"] == number for number in range(classes)]
    pulls = torch.stack([similarities[:, own] @ machine["coefficients"][own] for own in owned], 1)
    duels = pulls - pulls.transpose(1, 2) + machine["offsets"]
    return duels.masked_fill(torch.eye(classes, dtype=torch.bool), torch.inf).amin(2)
