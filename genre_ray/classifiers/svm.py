"""RBF support-vector machines on one vector a track. scikit-learn fits; plain tensors predict."""

from itertools import combinations
from typing import Self

import numpy as np
import torch

from genre_ray.errors import GenreRayError
from genre_ray.models.calibration import calibrate
from genre_ray.models.classifier import Lesson, Verdict, mean_and_deviation
from genre_ray.models.examples import Scaler
from genre_ray.models.journal import Tensors

MAX_TRACKS = 25_000
"""The kernel matrix is square in the tracks: 7.5 GB at this size."""

_C = 3.0
_CALIBRATION_FOLDS = 5


class PooledSvm:
    """The baseline: each feature's mean and deviation over the track."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        tracks = lesson.tracks
        if len(tracks) > MAX_TRACKS:
            raise GenreRayError(
                f"{lesson.settings.method} takes up to {MAX_TRACKS:,} tracks, not {len(tracks):,}:"
                " use the default method"
            )
        vectors = torch.from_numpy(np.stack(tracks.mapped(mean_and_deviation)))
        return cls(fit_svm(vectors, tracks.labels, lesson.groups, lesson.classes))

    def classify(self, frames: np.ndarray) -> Verdict:
        vector = torch.from_numpy(mean_and_deviation(frames))
        return Verdict(svm_logits(self.tensors, vector).softmax(0).numpy())

    def embed(self, frames: np.ndarray) -> np.ndarray:
        return svm_input(self.tensors, torch.from_numpy(mean_and_deviation(frames))).numpy()


def fit_svm(
    vectors: torch.Tensor,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: int,
    *,
    emphasis: torch.Tensor | None = None,
    weights: torch.Tensor | None = None,
) -> Tensors:
    """One-against-one with C = 3 and scikit-learn's default width, calibrated by inner folds.

    `emphasis` is each standardised column's share of the squared distance.
    """
    scaler = Scaler.fit(iter([vectors]), vectors.shape[1])
    emphasis = torch.ones(vectors.shape[1]) if emphasis is None else emphasis
    variance = (scaler(vectors).square().mean(0) @ emphasis).clamp(min=1e-12)
    scaler = Scaler(scaler.mean, scaler.scale * (variance / emphasis).sqrt())
    points = scaler(vectors)
    kernel = _kernel(points, points)

    part = np.unique(groups, return_inverse=True)[1] % _CALIBRATION_FOLDS
    scores = torch.zeros(len(labels), classes)
    is_scored = np.zeros(len(labels), bool)
    for number in np.unique(part):
        held, rest = np.flatnonzero(part == number), np.flatnonzero(part != number)
        if len(set(labels[rest])) > 1:
            machine = _machine(kernel[rest][:, rest], labels[rest], classes)
            scores[held] = _worst_margins(
                machine, kernel[held][:, rest[machine["support"].numpy()]]
            )
            is_scored[held] = np.isin(labels[held], labels[rest])
    gain, bias = calibrate(scores[is_scored], labels[is_scored], weights)

    machine = _machine(kernel, labels, classes)
    machine["support"] = points[machine["support"]]
    return machine | scaler._asdict() | {"gain": gain, "bias": bias}


def svm_input(tensors: Tensors, vector: torch.Tensor) -> torch.Tensor:
    return Scaler(tensors["mean"], tensors["scale"])(vector)


def svm_logits(tensors: Tensors, vector: torch.Tensor) -> torch.Tensor:
    similarities = _kernel(svm_input(tensors, vector)[None], tensors["support"])
    return tensors["gain"] * _worst_margins(tensors, similarities)[0] + tensors["bias"]


def _kernel(points: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    lengths, other_lengths = (torch.linalg.vector_norm(p, dim=1) ** 2 for p in (points, others))
    return (points @ others.T).mul_(2).sub_(lengths[:, None]).sub_(other_lengths).exp_()


def _machine(kernel: torch.Tensor, labels: np.ndarray, classes: int) -> Tensors:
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
    return {
        "support": torch.from_numpy(fitted.support_).long(),
        "owner": torch.from_numpy(present[owner]).long(),
        "coefficients": torch.from_numpy(coefficients),
        "offsets": torch.from_numpy(offsets),
    }


def _worst_margins(machine: Tensors, similarities: torch.Tensor) -> torch.Tensor:
    """(tracks, classes): each class's margin in its hardest duel.

    A class that wins all its duels has the largest, as it has the most votes in libsvm.
    """
    classes = len(machine["offsets"])
    owned = [machine["owner"] == number for number in range(classes)]
    pulls = torch.stack([similarities[:, own] @ machine["coefficients"][own] for own in owned], 1)
    duels = pulls - pulls.transpose(1, 2) + machine["offsets"]
    return duels.masked_fill(torch.eye(classes, dtype=torch.bool), torch.inf).amin(2)
