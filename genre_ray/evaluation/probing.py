"""Scoring an encoder as the first paper does: by a logistic regression on its codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from genre_ray.models.classifier import majority
from genre_ray.models.encoder import Encoder
from genre_ray.models.examples import Neighbours
from genre_ray.models.folds import deal
from genre_ray.models.frames import TrackFrames
from genre_ray.models.probe import fit_probe

_FRAMES_PER_TRACK = 16
_MAX_TRACKS = 2500
_INNER_FOLDS = 3


class Score(NamedTuple):
    accuracy: float
    log_likelihood: float  # breaks ties


@dataclass(frozen=True)
class Probing:
    """A sample of labelled frames, and one or more contests to score an encoder in.

    A contest is a set of tracks that is cross-validated by itself. `run` holds one for each
    fold, made of that fold's training tracks alone.
    """

    examples: np.ndarray  # (tracks, frames, context, width)
    labels: np.ndarray
    contests: list[np.ndarray]  # each track's inner fold, or -1 if it is not in the contest

    @classmethod
    def sample(
        cls,
        tracks: TrackFrames,
        groups: np.ndarray,
        contests: Sequence[np.ndarray],
        *,
        context: int,
        seed: int,
    ) -> Self:
        chosen = np.sort(np.random.default_rng(seed).permutation(len(tracks))[:_MAX_TRACKS])
        tracks, groups = tracks.take(chosen), groups[chosen]
        spacing = (np.arange(_FRAMES_PER_TRACK) + 0.5) / _FRAMES_PER_TRACK
        view = Neighbours(context)
        examples = np.stack(tracks.mapped(lambda f: view.at(f, (spacing * len(f)).astype(int))))
        inner = [np.full(len(chosen), -1) for _ in contests]
        for folds, members in zip(inner, contests, strict=True):
            inside = np.isin(chosen, members)
            parts = min(_INNER_FOLDS, len(set(groups[inside])))
            folds[inside] = deal(tracks.labels[inside], groups[inside], max(2, parts), seed)
        return cls(examples.reshape(*examples.shape[:2], context, -1), tracks.labels, inner)

    def scores(self, encoder: Encoder | None, device: str = "cpu") -> list[Score]:
        """One a contest. With no encoder, the probe sees the raw features."""
        context = encoder.context if encoder else 1
        skipped = (self.examples.shape[2] - context) // 2
        frames = self.examples[:, :, skipped : skipped + context]
        values = torch.tensor(frames, device=device).flatten(2)
        if encoder:
            values = encoder.to(device).codes(values.flatten(0, 1)).unflatten(0, values.shape[:2])
        return [self._contest(values, folds) for folds in self.contests]

    def _contest(self, values: torch.Tensor, folds: np.ndarray) -> Score:
        right, likelihoods = [], []
        for number in np.unique(folds[folds >= 0]):
            train, held = (folds >= 0) & (folds != number), folds == number
            if not train.any():
                continue
            targets = torch.tensor(self.labels[train].repeat(values.shape[1]), device=values.device)
            probe = fit_probe(values[train].flatten(0, 1), targets, int(self.labels.max()) + 1)
            by_frame = probe.probabilities(values[held].flatten(0, 1)).cpu().numpy()
            for track, label in zip(np.split(by_frame, held.sum()), self.labels[held], strict=True):
                right.append(majority(track).probabilities.argmax() == label)
                likelihoods.append(np.log(track[:, label].mean() + 1e-12))
        return Score(float(np.mean(right)), float(np.mean(likelihoods))) if right else Score(0, 0)
