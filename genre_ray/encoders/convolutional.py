"""An encoder on scattering: convolutions over time and log-frequency, beside a layer on texture."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from genre_ray.encoders.invariants import invariants, stretch_of, stretched, trust_in
from genre_ray.encoders.segment_encoder import OUTLIER, SegmentEncoder
from genre_ray.encoders.segments import Passages, Textures, Variant
from genre_ray.features.layout import Layout
from genre_ray.training.examples import Examples
from genre_ray.training.layers import Dense, Dropout, Scaler, glorot, keep_all
from genre_ray.training.tracks import as_excerpts

BRANCH_UNITS = 256

_PATCH = 4  # bands that the first layer joins
_COMB = (3, 15)  # frames and bands; at 8 an octave, this spans a note's first three partials
_FRAMES_AT_ONCE = 1024  # bounds the memory that a long track takes
_PROBED_SEGMENTS = 4


class Say(NamedTuple):
    """Shares of a squared distance. The texture has the rest."""

    branches: float
    invariants: float


class _Convolution(nn.Module):
    """(n, frames, bands, inputs) -> (n, frames, bands / stride, units)."""

    def __init__(
        self, inputs: int, units: int, size: tuple[int, int], stride: int, seed: torch.Generator
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(glorot(units, size[0] * size[1] * inputs, seed), False)
        self.bias = nn.Parameter(torch.zeros(units), False)
        self._size, self._stride = size, stride

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        weight = self.weight.unflatten(1, (*self._size, -1)).permute(0, 3, 1, 2)
        padding = [side // 2 for side in self._size]
        maps = grid.permute(0, 3, 1, 2)
        return functional.conv2d(maps, weight, self.bias, (1, self._stride), padding).movedim(1, -1)


class ConvolutionalEncoder(SegmentEncoder):
    """A code is the mean of `of_grid` over a segment's frames, `of_textures`, and the invariants.

    `say` is each unit's share of a squared distance, beside the texture itself.
    """

    def __init__(self, layout: Layout, channels: int, units: int, seed: int) -> None:
        super().__init__(Passages(layout), 2 * BRANCH_UNITS + (linear := -(-units // 4)))
        steady, generator = self.view.steadier.layout, torch.Generator().manual_seed(seed)
        self._bands, self.say = len(steady.bands), nn.Buffer(torch.zeros(self.units))
        self.places = nn.Buffer(torch.from_numpy(_places(steady)), persistent=False)
        self.stretch = nn.Buffer(stretch_of(self.view.emphasis), persistent=False)
        bands, rates = self.places.shape
        wide, narrow = -(-channels // 2), -(-channels // 4)
        self.patches = Dense(_PATCH * rates, wide, generator)
        self.combs = _Convolution(1, narrow, _COMB, 1, generator)
        self.mixing = _Convolution(wide + narrow, channels, (3, 3), 2, generator)
        self.frame = Dense(channels * bands // (2 * _PATCH), units, generator)
        self.frame_output = Dense(units, BRANCH_UNITS, generator)
        self.texture = Dense(self.entries, units, generator)
        self.texture_output = Dense(units, BRANCH_UNITS, generator)
        self.invariants = nn.Buffer(glorot(linear, self.entries, generator))

    def codes(self, standardised: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        return self.after_trunk(self.through_trunk(standardised), dropout)

    def through_trunk(self, standardised: torch.Tensor) -> torch.Tensor:
        """(..., width) -> (..., units + entries): the trunk's mean output, then the texture."""
        frames, textures = self.parts(standardised)
        hidden = self._hidden(self.grid(frames.flatten(0, -3))).mean(1)
        return torch.cat([hidden.reshape(*textures.shape[:-1], hidden.shape[-1]), textures], -1)

    def after_trunk(self, values: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        hidden, textures = values.tensor_split([-self.entries], -1)
        return self._code(self.frame_output(hidden), dropout(textures))

    def fit_invariants(self, examples: Examples) -> None:
        """The rows of `examples` start with those of `view`."""
        width = len(self.scaler.mean)
        textures = (
            (stretched(self.raw(self.scaler(rows[:, :width])), self.stretch), tracks)
            for rows, tracks in examples.blocks()
        )
        self.invariants.copy_(invariants(textures, self.invariants, examples.workers))

    def set_say(self, say: Say, tracks: int) -> None:
        self.say[: 2 * BRANCH_UNITS] = say.branches / (2 * BRANCH_UNITS)
        self.say[2 * BRANCH_UNITS :] = trust_in(tracks) * say.invariants / len(self.invariants)

    def trunk(self) -> list[nn.Parameter]:
        """Those of all but the last layer of `of_grid`."""
        layers = (self.patches, self.combs, self.mixing, self.frame)
        return [parameter for layer in layers for parameter in layer.parameters()]

    def grid(self, frames: torch.Tensor) -> torch.Tensor:
        """Standardised (..., width) -> (..., bands, 1 + rates): order 1, then order 2 or 0."""
        padded = functional.pad(frames.clamp(-OUTLIER, OUTLIER), (0, 1))
        return padded.index_select(-1, self.places.flatten()).unflatten(-1, self.places.shape)

    def of_grid(self, grid: torch.Tensor) -> torch.Tensor:
        """(n, frames, bands, 1 + rates) -> (n, frames, `BRANCH_UNITS`)."""
        return self.frame_output(self._hidden(grid))

    def _hidden(self, grid: torch.Tensor) -> torch.Tensor:
        """Combs see the fine structure of order 1, and the loudest of a few keys is kept."""
        fine = functional.pad(-grid[..., :1].diff(2, dim=2), (0, 0, 1, 1))
        combs = functional.max_pool2d(self.combs(fine).movedim(-1, 1), (1, _PATCH)).movedim(1, -1)
        patches = self.patches(grid.unflatten(2, (-1, _PATCH)).flatten(3))
        maps = self.mixing(torch.cat([patches, combs], -1).relu()).relu()
        hidden = self.frame(maps.flatten(2))
        return functional.layer_norm(hidden, hidden.shape[-1:]).relu()

    def of_textures(self, textures: torch.Tensor) -> torch.Tensor:
        """Standardised (..., entries) -> (..., `BRANCH_UNITS`)."""
        return self.texture_output(functional.gelu(self.texture(stretched(textures, self.stretch))))

    def _code(self, heard: torch.Tensor, textures: torch.Tensor) -> torch.Tensor:
        constant = stretched(textures, self.stretch) @ self.invariants.T
        return torch.cat([heard, self.of_textures(textures), constant], -1)

    def of_excerpt(self, steady: np.ndarray, texture: np.ndarray) -> np.ndarray:
        """The code of any number of steady frames, all of which are heard."""
        (means, centre), (scales, spread) = map(self.parts, self.scaler.buffers())
        pieces = ((torch.from_numpy(steady) - means[0]) / scales[0]).split(_FRAMES_AT_ONCE)
        heard = torch.cat([self.of_grid(self.grid(piece)[None])[0] for piece in pieces]).mean(0)
        return self._code(heard, (torch.from_numpy(texture) - centre) / spread).numpy()

    def embed(self, track: np.ndarray) -> np.ndarray:
        return CodedTextures.of(self)(as_excerpts(track))[:, self.entries :].mean(0)

    def sample(self, track: np.ndarray, count: int) -> np.ndarray:
        rows = self.view(track)
        return rows[np.linspace(0, len(rows) - 1, _PROBED_SEGMENTS).round().astype(int)]

    def raw(self, rows: torch.Tensor) -> torch.Tensor:
        return self.parts(rows)[1]

    def rescale(self, scaler: Scaler) -> None:
        """Bands are scaled alike, so that a transposition is a shift. Training fixes the scale."""
        if not self.histories:
            super().rescale(scaler)
            means, scales = (self.parts(statistic)[0] for statistic in self.scaler.buffers())
            for alike in (means[:, : self._bands], *scales.tensor_split([self._bands], 1)):
                alike[:] = alike.mean()


@dataclass(frozen=True, kw_only=True)
class CodedTextures(Textures):
    """Each texture is followed by the encoder's code for the same frames."""

    encoder: ConvolutionalEncoder = field(compare=False)
    digest: str = ""  # stands for the encoder, where rows are remembered

    @classmethod
    def of(cls, encoder: ConvolutionalEncoder) -> CodedTextures:
        return cls(encoder.view.layout, encoder=encoder)

    @cached_property
    def emphasis(self) -> np.ndarray:
        own, say = self.encoder.view.emphasis, self.encoder.say.numpy()
        return np.concatenate([(1 - say.sum()) * own / own.sum(), say])

    def for_training(self, variants: tuple[Variant, ...]) -> Self:
        weights = b"".join(each.numpy().tobytes() for each in self.encoder.state_dict().values())
        return replace(self, variants=variants, digest=hashlib.sha256(weights).hexdigest())

    def texture(self, steady: np.ndarray) -> np.ndarray:
        texture = super().texture(steady)
        return np.concatenate([texture, self.encoder.of_excerpt(steady, texture)])


def _places(steady: Layout) -> np.ndarray:
    """(bands, 1 + rates): each cell's column, or one past the last. The top band repeats to fit."""
    band, rate = np.transpose(steady.modulations)
    places = np.full((len(steady.bands), 2 + rate.max()), steady.width)
    places[:, 0], places[band, 1 + rate] = steady.bands, np.arange(len(places), steady.width)
    return np.pad(places, [(-len(places) % (2 * _PATCH), 0), (0, 0)], "edge")
