"""Several labels a track. A target is a row that says which tags the track has."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch.nn import functional

from genre_ray.classifiers import tag_metrics
from genre_ray.classifiers.tag_calibration import calibration
from genre_ray.classifiers.tag_metrics import Tagged
from genre_ray.classifiers.task import Calibration, HeldOut, Scores, Task


class MultiLabel(Task):
    is_exclusive: ClassVar = False
    measure: ClassVar = "pr_auc"

    def targets(self, tracks: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
        found = np.zeros((count, len(self.classes)), bool)
        found[tracks, classes] = True
        return found

    def membership(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def class_weights(self, targets: np.ndarray, balance: float) -> torch.Tensor:
        """They scale a tag's whole loss, absences too, and so leave its probabilities true."""
        shares = _smoothed_shares(targets)
        weights = (shares * (1 - shares)) ** -balance
        return weights / (weights @ shares / shares.sum())

    def first_logits(self, targets: np.ndarray) -> torch.Tensor:
        return _smoothed_shares(targets).logit()

    def loss(
        self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        wanted = targets.to(logits.dtype)
        return functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid()

    def calibrate(
        self,
        scores: torch.Tensor,
        targets: np.ndarray,
        weights: torch.Tensor | None = None,
        *,
        among: np.ndarray | None = None,
    ) -> Calibration:
        everything = targets if among is None else among
        shares = torch.from_numpy(everything.sum(0) / max(1, len(everything))).float()
        return calibration(scores.float(), torch.from_numpy(targets), shares)

    def vote(self, probabilities: np.ndarray) -> Scores:
        return Scores(probabilities.mean(0))

    def decide(self, probabilities: np.ndarray, thresholds: np.ndarray | None = None) -> np.ndarray:
        return probabilities > (0.5 if thresholds is None else thresholds)

    def names(self, targets: np.ndarray) -> list[Any]:
        return [[self.classes[number] for number in np.flatnonzero(row)] for row in targets]

    def merit(self, probabilities: np.ndarray, targets: np.ndarray) -> float:
        return Tagged(probabilities, targets, targets).mean_average_precision()

    def metrics(self, held_out: HeldOut) -> dict[str, Any]:
        return tag_metrics.metrics(self.classes, held_out, self.answers(held_out))

    def compare(self, first: HeldOut, second: HeldOut) -> dict[str, Any]:
        ours, theirs = (
            Tagged(h.probabilities, self.answers(h), h.targets) for h in (first, second)
        )
        return tag_metrics.compare(ours, theirs, first.groups)


def _smoothed_shares(targets: np.ndarray) -> torch.Tensor:
    return torch.from_numpy((targets.sum(0) + 1) / (len(targets) + 2)).float()
