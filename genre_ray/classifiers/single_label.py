"""One label a track. A target is the number of its class."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch.nn import functional

from genre_ray.classifiers.intervals import accuracy_interval, paired_difference
from genre_ray.classifiers.task import Calibration, HeldOut, Scores, Task
from genre_ray.training.lbfgs import minimise
from genre_ray.wording import percent

_CALIBRATION_BINS = 10
_UNEVEN = 1.5  # the largest class over the smallest, from which accuracy alone can mislead


class SingleLabel(Task):
    is_exclusive: ClassVar = True
    measure: ClassVar = "accuracy"

    def targets(self, tracks: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
        return classes[np.argsort(tracks)].astype(int)

    def membership(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, None] == np.arange(len(self.classes))

    def class_weights(self, targets: np.ndarray, balance: float) -> torch.Tensor:
        """A class's frequency to the power −`balance`, scaled so that tracks weigh 1 on average."""
        counts = np.bincount(targets, minlength=len(self.classes))
        weights = counts.clip(min=1).astype(float) ** -balance
        return torch.tensor(weights / weights[targets].mean(), dtype=torch.float32)

    def first_logits(self, targets: np.ndarray) -> torch.Tensor:
        return torch.zeros(len(self.classes))

    def loss(
        self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        return functional.cross_entropy(logits, targets, weights, reduction="sum")

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.softmax(1)

    def calibrate(
        self,
        scores: torch.Tensor,
        targets: np.ndarray,
        weights: torch.Tensor | None = None,
        *,
        among: np.ndarray | None = None,
    ) -> Calibration:
        """One gain, and a bias that is a multiple of log `weights`, against common classes.

        Both have a weak prior, which keeps them finite when every held-out track is right.
        """
        lean = torch.zeros(len(self.classes)) if weights is None else weights.log()

        def loss(point: torch.Tensor) -> torch.Tensor:
            logits = point[0].exp() * scores + point[1] * lean
            return self.loss(logits, torch.from_numpy(targets), weights) + point @ point

        log_gain, share = minimise(loss, torch.zeros(2), iterations=15)
        return Calibration(log_gain.exp(), share * lean)

    def vote(self, probabilities: np.ndarray) -> Scores:
        """Each part votes for its likeliest class. The mean is one more vote, to break ties."""
        votes = np.bincount(probabilities.argmax(1), minlength=len(self.classes))
        return Scores((votes + probabilities.mean(0)) / (len(probabilities) + 1), votes)

    def decide(self, probabilities: np.ndarray, thresholds: np.ndarray | None = None) -> np.ndarray:
        return probabilities.argmax(1)

    def names(self, targets: np.ndarray) -> list[Any]:
        return [self.classes[target] for target in targets]

    def merit(self, probabilities: np.ndarray, targets: np.ndarray) -> float:
        return float((self.decide(probabilities) == targets).mean())

    def compare(self, first: HeldOut, second: HeldOut) -> dict[str, Any]:
        right = (self.decide(each.probabilities) == each.targets for each in (first, second))
        return paired_difference(next(right), next(right), first.groups)

    def metrics(self, held_out: HeldOut) -> dict[str, Any]:
        truth, shares, votes = held_out.targets, held_out.probabilities, held_out.frame_votes
        right, tracks = self.decide(shares) == truth, np.arange(len(truth))
        confusion = np.zeros((len(self.classes),) * 2, int)
        np.add.at(confusion, (truth, self.decide(shares)), 1)
        hits, support, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        bins = (shares.max(1) * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
        figures = {
            "accuracy": float(right.mean()),
            "interval": accuracy_interval(right, held_out.groups),
            "majority_accuracy": float(support.max() / len(truth)),
            "balanced_accuracy": float((hits[support > 0] / support[support > 0]).mean()),
            "frame_accuracy": None if votes is None else votes[tracks, truth].sum() / votes.sum(),
            "log_loss": float(-np.log(shares[tracks, truth].clip(min=1e-12)).mean()),
            "calibration_error": np.abs(np.bincount(bins, shares.max(1) - right)).sum() / len(bins),
            "tracks": len(truth),
            "classes": {
                name: {
                    "precision": float(hits[n] / claimed[n]) if claimed[n] else None,
                    "recall": float(hits[n] / support[n]) if support[n] else None,
                    "tracks": int(support[n]),
                }
                for n, name in enumerate(self.classes)
            },
            "confusion": confusion.tolist(),
            "folds": [
                {"tracks": int(inside.sum()), "accuracy": float(right[inside].mean())}
                for inside in (held_out.fold == n for n in np.unique(held_out.fold))
            ],
        }
        return figures | {"headline": self._headline(figures, support)}

    def _headline(self, figures: dict[str, Any], support: np.ndarray) -> str:
        low, high = map(percent, figures["interval"])
        line = (
            f"{percent(figures['accuracy'])} of {figures['tracks']:,} tracks right (95% interval"
            f" {low} to {high}); always guessing {self.classes[support.argmax()]} gets"
            f" {percent(figures['majority_accuracy'])}"
        )
        tested = support[support > 0]
        if tested.max() >= _UNEVEN * tested.min():
            balanced, guessed = percent(figures["balanced_accuracy"]), percent(1 / len(tested))
            line += f". Balanced accuracy is {balanced}, where guessing gets {guessed}"
        return line
