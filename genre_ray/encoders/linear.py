"""`--objective linear`: the invariants alone, of any features, for `kernel-ridge`."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from genre_ray import progress
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.invariants import invariants, stretch_of, stretched, trust_in
from genre_ray.encoders.objectives import Layers, NoContext, Objective, Watcher
from genre_ray.encoders.segments import HOP, VARIANTS, Passages
from genre_ray.encoders.summaries import Summaries
from genre_ray.errors import GenreRayError
from genre_ray.features.layout import Layout
from genre_ray.training.examples import Examples, View, row_count
from genre_ray.training.layers import Dropout, Scaler, glorot, keep_all
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.training.workload import Phase, Workload, texture_seconds

_SAY = 0.6  # of each part's share of a squared distance
_TRANSPOSE = 2
_MOST_COLUMNS = 16_384  # their scatters take 4 GB


class Linear(Objective):
    default_method: ClassVar = "kernel-ridge"
    pools: ClassVar = True
    sizes_itself: ClassVar = True
    steps: ClassVar = 1
    usual_axes: ClassVar = {"layers": ((64,), (128,), (256,))}

    layers: Layers = (256,)
    context: NoContext = 1

    def model_post_init(self, _: object) -> None:
        if len(self.layers) != 1:
            raise ValueError("a linear encoder's --layers is one number, as in 256")

    def build(self, layout: Layout) -> LinearEncoder:
        return LinearEncoder(layout, self.layers[0], self.seed)

    def workload(self, tracks: TrackFrames) -> Workload:
        parts = self.build(tracks.layout).parts
        shapes = ((row_count(tracks, view), view.width(tracks.layout)) for _, view in parts)
        seconds = texture_seconds(tracks) / len(parts)
        return Workload(Phase(n, width, 1, n, width**2, width**2, seconds) for n, width in shapes)

    def train(
        self,
        tracks: TrackFrames,
        workers: Workers,
        cache: EncoderCache,
        watch: Watcher | None = None,
    ) -> Encoder:
        encoder = self.build(tracks.layout).to(workers.device)
        if (width := max(view.width(tracks.layout) for _, view in encoder.parts)) > _MOST_COLUMNS:
            raise GenreRayError(
                f"--objective linear takes up to {_MOST_COLUMNS:,} columns, and these features"
                f" give {width:,}: use narrower ones, as with fewer --hf-layers"
            )
        for done, (columns, view) in enumerate(encoder.parts, start=1):
            encoder.fit_part(columns, Examples(tracks, view, workers))
            if workers.is_leader:
                progress.advance(cache.title, done, len(encoder.parts))
        encoder.say.fill_(_SAY * trust_in(len(tracks)))
        return encoder


class LinearEncoder(Encoder):
    """A code is the invariants of each part of an excerpt's `Summaries`, end to end.

    The parts are kept apart, or the one that tells tracks apart best would crowd out the other.
    """

    view: Summaries

    def __init__(self, layout: Layout, units: int, seed: int) -> None:
        parts: list[tuple[slice, View]] = []
        if layout.learned:
            parts.append((slice(layout.learned), _LearnedFrames(layout)))
        if layout.plain:
            parts.append((slice(layout.learned, None), _SegmentTextures(layout)))
        emphasis = (view := Summaries(layout)).emphasis()
        super().__init__(len(emphasis), 1, units * len(parts))
        self.view, self.parts, self.say = view, parts, nn.Buffer(torch.zeros(()))
        stretches = [stretch_of(emphasis[columns]) for columns, _ in parts]
        self.stretch = nn.Buffer(torch.cat(stretches), persistent=False)
        self.invariants = nn.Buffer(
            glorot(units, len(emphasis), torch.Generator().manual_seed(seed))
        )

    def codes(self, standardised: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        values = stretched(standardised, self.stretch)
        return torch.cat([values[..., c] @ self.invariants[:, c].T for c, _ in self.parts], -1)

    def fit_part(self, columns: slice, examples: Examples) -> None:
        workers = examples.workers
        scaler = Scaler(examples.width).to(workers.device).fit(examples.chunks(), workers)
        self.scaler.mean[columns], self.scaler.scale[columns] = scaler.mean, scaler.scale
        blocks = ((stretched(scaler(v), self.stretch[columns]), t) for v, t in examples.blocks())
        self.invariants[:, columns] = invariants(blocks, self.invariants[:, columns], workers)

    def emphasis(self) -> np.ndarray:
        """Shares of a squared distance: of each entry of `view`, and then of each unit."""
        own, say, units = self.view.emphasis(), float(self.say), len(self.invariants)
        shares = np.array([own[columns].sum() for columns, _ in self.parts])
        return np.concatenate([(1 - say) * own, (say * shares / units).repeat(units)])

    def sample(self, track: np.ndarray, count: int) -> np.ndarray:
        return self.view(track).mean(0, keepdims=True)

    def rescale(self, scaler: Scaler) -> None:
        if not self.say:  # or training has fixed the scale
            self.scaler.load_state_dict(scaler.state_dict())


@dataclass(frozen=True)
class _LearnedFrames:
    """One row a frame: a pretrained encoder's columns."""

    layout: Layout

    def __call__(self, track: np.ndarray) -> np.ndarray:
        return np.concatenate(self.layout.parts(track)[0])

    def count(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def width(self, layout: Layout) -> int:
        return layout.learned


@dataclass(frozen=True)
class _SegmentTextures:
    """One row a segment or a variant: the texture of the other columns."""

    layout: Layout

    @cached_property
    def _passages(self) -> Passages:
        plain = self.layout.plain or self.layout
        return Passages(plain, VARIANTS, hop=HOP, transpose=_TRANSPOSE * bool(plain.paths))

    def __call__(self, track: np.ndarray) -> np.ndarray:
        return self._passages(self.layout.parts(track)[1])[:, -self.width(self.layout) :]

    def count(self, frames: np.ndarray) -> np.ndarray:
        fold = (self.layout.width - self.layout.learned) // self._passages.layout.width
        return self._passages.count(fold * frames)

    def width(self, layout: Layout) -> int:
        return len(self._passages.emphasis)
