"""Scoring an encoder as the first paper does: by a logistic regression on its codes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.task import Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.evaluation.probe import fit_probe
from genre_ray.training.folds import deal
from genre_ray.training.layers import Scaler

_FRAMES_PER_TRACK = 16
_MAX_TRACKS = 2500
_INNER_FOLDS = 3
_TRACKS_AT_ONCE = 256


class ProbeScore(NamedTuple):
    accuracy: float  # the task's `merit`
    log_likelihood: float  # breaks ties


@dataclass(frozen=True)
class Probing:
    """A sample of labelled frames, and subsets of its tracks that are each cross-validated alone.

    `run` has one subset for each fold, made of that fold's training tracks.
    """

    task: Task
    widest: Encoder
    examples: np.ndarray  # (tracks, rows, width), of the encoder that sees most
    targets: np.ndarray
    subsets: list[np.ndarray]  # each track's inner fold, or -1 if it is not in the subset

    @classmethod
    def sample(
        cls,
        task: Task,
        data: TrainingSet,
        subsets: Sequence[np.ndarray],
        widest: Encoder,
        seed: int,
    ) -> Self:
        chosen = np.sort(np.random.default_rng(seed).permutation(len(data.tracks))[:_MAX_TRACKS])
        data = data.take(chosen)
        examples = np.stack(
            data.tracks.mapped(lambda track: widest.sample(track, _FRAMES_PER_TRACK))
        )
        inner = [np.full(len(chosen), -1) for _ in subsets]
        for folds, members in zip(inner, subsets, strict=True):
            inside = data.take(is_inside := np.isin(chosen, members))
            parts = max(2, min(_INNER_FOLDS, len(set(inside.groups))))
            folds[is_inside] = deal(inside.targets, inside.groups, parts, seed)
        return cls(task, widest, examples, data.targets, inner)

    def scores(self, encoder: Encoder | None, device: str = "cpu") -> list[ProbeScore]:
        """One a subset. With no encoder, the probe sees the raw features."""
        values = torch.tensor(self.examples, device=device)
        if encoder:
            encoder = deepcopy(encoder).to(device).eval().requires_grad_(False)
            pieces = self._seen_by(encoder, values).split(_TRACKS_AT_ONCE)
            values = torch.cat([encoder(piece) for piece in pieces])
        else:
            values = self.widest.raw(values)
        return [self._score(values, folds) for folds in self.subsets]

    def scaled(self, untrained: Encoder) -> Encoder:
        """With its input standardised, which is all that a fair control may learn."""
        rows = self._seen_by(untrained, torch.from_numpy(self.examples)).flatten(0, 1)
        untrained.rescale(Scaler(rows.shape[1]).fit([rows]))
        return untrained

    def _seen_by(self, encoder: Encoder, values: torch.Tensor) -> torch.Tensor:
        skipped = (self.widest.context - encoder.context) // 2
        frames = values.unflatten(2, (self.widest.context, -1))
        return frames[:, :, skipped : skipped + encoder.context].flatten(2)

    def _score(self, values: torch.Tensor, folds: np.ndarray) -> ProbeScore:
        if len(numbers := np.unique(folds[folds >= 0])) < 2:
            return ProbeScore(0, 0)
        by_frame = np.zeros((*values.shape[:2], len(self.task.classes)), np.float32)
        for number in numbers:
            train, held = (folds >= 0) & (folds != number), folds == number
            targets = self.targets[train].repeat(values.shape[1], 0)
            probe = fit_probe(values[train].flatten(0, 1), targets, self.task)
            shares = self.task.probabilities(probe.logits(values[held].flatten(0, 1)))
            by_frame[held] = shares.unflatten(0, (-1, values.shape[1])).cpu().numpy()
        by_frame, targets = by_frame[folds >= 0], self.targets[folds >= 0]
        voted = np.stack([self.task.vote(track).probabilities for track in by_frame])
        likelihoods = np.log(by_frame.mean(1)[self.task.membership(targets)] + 1e-12)
        return ProbeScore(self.task.merit(voted, targets), float(likelihoods.mean()))
