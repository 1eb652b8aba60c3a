"""`--objective distil`: scattering is to predict what a pretrained teacher hears in the audio."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

from genre_ray.encoders.convolutional import BRANCH_UNITS, Say
from genre_ray.encoders.segments import HOP, SAMPLED_FRAMES, VARIANTS, Passages
from genre_ray.encoders.self_supervised import Outputs, SelfSupervised
from genre_ray.features.layout import Layout
from genre_ray.features.steadying import HIGHEST_HZ
from genre_ray.training.examples import Batch, Examples
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers

_TARGETS = (SAMPLED_FRAMES + 1) * BRANCH_UNITS


class Distil(SelfSupervised):
    """It trains on frames that end in their targets: see `targets.with_targets`."""

    say: ClassVar = Say(branches=0.5, invariants=0.22)
    passes_at_ten_hours: ClassVar = 20
    usual_axes: ClassVar = {"transpose": (0, 1, 2)}

    teacher: str = Field(
        default="hf:openai/whisper-base",
        description="what to distil: hf:NAME, or its feature set of the same tracks",
    )

    def examples(self, tracks: TrackFrames, workers: Workers) -> Examples:
        view = TargetedPassages(tracks.layout, VARIANTS, hop=HOP, transpose=self.transpose)
        return Examples(tracks, view, workers)

    def loss(self, batch: Batch, outputs: Outputs, workers: Workers) -> tuple[torch.Tensor, float]:
        heard, summed_up = outputs(batch.values[:, :-_TARGETS])
        targets = batch.values[:, -_TARGETS:].unflatten(1, (-1, BRANCH_UNITS))
        errors = (heard - targets[:, :-1]).square().mean(1) + (summed_up - targets[:, -1]).square()
        return errors.sum() / (2 * BRANCH_UNITS * batch.size), 1


@dataclass(frozen=True)
class TargetedPassages(Passages):
    """Each row ends in the targets of its frames, and then their mean over the segment."""

    def width(self, layout: Layout) -> int:
        return super().width(layout) + _TARGETS

    def steady(self, frames: np.ndarray, highest_hz: float = HIGHEST_HZ) -> np.ndarray:
        targets = frames[self.steadier.sounding(frames), -BRANCH_UNITS:]
        return np.hstack([super().steady(frames, highest_hz), targets])

    def rows(self, frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
        own, targets = np.split(frames, [-BRANCH_UNITS], 1)
        by_frame = targets[self.sampled(spans)].reshape(len(spans), -1)
        return np.hstack([super().rows(own, spans), by_frame, targets[spans].mean(1)])
