"""`--objective contrastive`: two segments of a track are to be told from all others.

The loss is that of Chen et al., "A Simple Framework for Contrastive Learning of Visual
Representations" (2020), equation 1, on each of the encoder's two branches.
"""

from typing import ClassVar

import torch
from pydantic import Field
from torch.nn import functional

from genre_ray.encoders.convolutional import Say
from genre_ray.encoders.segments import HOP, VARIANTS, Passages
from genre_ray.encoders.self_supervised import Outputs, SelfSupervised
from genre_ray.training.examples import Batch, Examples
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers


class Contrastive(SelfSupervised):
    say: ClassVar = Say(branches=0.12, invariants=0.48)
    passes_at_ten_hours: ClassVar = 10
    masked_bands: ClassVar = 12
    usual_axes: ClassVar = {"temperature": (0.1, 0.2, 0.4)}

    temperature: float = Field(default=0.2, ge=0.01, description="of the contrastive loss")

    def examples(self, tracks: TrackFrames, workers: Workers) -> Examples:
        view = Passages(tracks.layout, VARIANTS, hop=HOP, transpose=self.transpose)
        return Examples(tracks, view, workers, crop=2, scattered=True)

    def loss(self, batch: Batch, outputs: Outputs, workers: Workers) -> tuple[torch.Tensor, float]:
        """Each worker has the whole batch's loss, and the gradient through its own examples."""
        heard, summed_up = outputs(batch.values)
        own = functional.normalize(torch.stack([heard.mean(2), summed_up], 1), dim=-1)
        points, tracks = batch.gathered(own, workers), batch.gathered(batch.track, workers)
        return contrastive_loss(points.transpose(0, 1), tracks, self.temperature), 1 / workers.size


def contrastive_loss(pairs: torch.Tensor, tracks: torch.Tensor, temperature: float) -> torch.Tensor:
    """The mean over (branches, examples, 2, units) unit vectors. No track is its own negative."""
    points, owners = pairs.flatten(1, 2), tracks.repeat_interleave(2)
    partners = torch.arange(len(owners), device=points.device) ^ 1
    is_skipped = (owners[:, None] == owners).scatter(1, partners[:, None], False)
    logits = (points @ points.mT / temperature).masked_fill(is_skipped, -torch.inf)
    return functional.cross_entropy(logits.flatten(0, 1), partners.repeat(len(points)))
