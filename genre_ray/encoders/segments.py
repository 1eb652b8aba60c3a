"""What the default method sees of a track: segments of each excerpt, and poorer variants of it."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genre_ray.features.layout import Layout
from genre_ray.features.steadying import HIGHEST_HZ, Steadier, steadier_of
from genre_ray.features.texture import emphasis, texture
from genre_ray.training.examples import Neighbours

SAMPLED_FRAMES = 8
_SEGMENT_FRAMES = 40  # 15 s of scattering
_SEGMENT_HOP = 10
_SEGMENTS_AT_ONCE = 8  # bounds the memory that a long track takes


class Variant(NamedTuple):
    """Each excerpt draws one of each setting."""

    seconds: tuple[float, ...]
    highest_hz: tuple[float, ...] = (HIGHEST_HZ,)


VARIANTS = (
    Variant((5,)),
    Variant((3, 4, 5, 7), highest_hz=(3800, HIGHEST_HZ, HIGHEST_HZ)),
    Variant((11, 30, 30), highest_hz=(3800, 3800, 5200)),
)
"""Short and narrow copies are trained on, so that they are no strangers later."""


@dataclass(frozen=True)
class Textures:
    """One row an excerpt: its texture, then those of its `variants`."""

    layout: Layout
    variants: tuple[Variant, ...] = ()

    @cached_property
    def steadier(self) -> Steadier:
        return steadier_of(self.layout)

    def __call__(self, track: np.ndarray) -> np.ndarray:
        versions = ([self.steadier(excerpt), *self.varied(excerpt)] for excerpt in track)
        return np.stack([np.concatenate([*map(self.texture, own)]) for own in versions])

    def count(self, frames: np.ndarray) -> np.ndarray:
        return np.ones_like(frames)

    def width(self, layout: Layout) -> int:
        return (1 + len(self.variants)) * len(emphasis(self.steadier.layout))

    def texture(self, steady: np.ndarray) -> np.ndarray:
        return texture(steady, self.steadier.layout)

    def varied(self, excerpt: np.ndarray) -> list[np.ndarray]:
        """Steady frames of each variant. The excerpt is the seed, so all workers draw alike."""
        random, found = np.random.default_rng(zlib.crc32(excerpt[len(excerpt) // 2].tobytes())), []
        for variant in self.variants:
            seconds, hertz = (own[random.integers(len(own))] for own in variant)
            length = 1 + int(seconds / self.layout.frame_seconds)
            crop = excerpt[random.integers(max(1, len(excerpt) - length + 1)) :][:length]
            found.append(self.steadier(crop, highest_hz=hertz))
        return found


@dataclass(frozen=True)
class Segments(Textures):
    """One row a segment or a variant: a few of its frames side by side, then its texture."""

    context: int = 1

    def __call__(self, track: np.ndarray) -> np.ndarray:
        count, rows = int(self.count(np.array(track.shape[1]))) - len(self.variants), []
        for excerpt in track:
            rows.append(self._rows(self.steadier(excerpt), count, _SEGMENT_FRAMES))
            rows += [self._rows(frames, 1, len(frames)) for frames in self.varied(excerpt)]
        return np.concatenate(rows)

    def count(self, frames: np.ndarray) -> np.ndarray:
        return 1 + np.maximum(frames - _SEGMENT_FRAMES, 0) // _SEGMENT_HOP + len(self.variants)

    def width(self, layout: Layout) -> int:
        return SAMPLED_FRAMES * self.context * layout.width + len(emphasis(self.steadier.layout))

    def _rows(self, frames: np.ndarray, count: int, longest: int) -> np.ndarray:
        length = min(len(frames), longest)
        starts = np.linspace(0, len(frames) - length, count).astype(int)[:, None]
        phases = (np.arange(count)[:, None] % 5 + 0.5) / 5  # overlapping segments sample others
        centers = starts + (np.arange(SAMPLED_FRAMES) + phases) * length / SAMPLED_FRAMES
        sampled = Neighbours(self.context).at(frames[None], centers.astype(int).ravel())
        # An encoder takes every column. Those that steadying drops are 0.
        wide = np.zeros((count, SAMPLED_FRAMES * self.context, self.layout.width), np.float32)
        wide[..., self.steadier.kept] = sampled.reshape(*wide.shape[:2], -1)
        batches = np.array_split(starts + np.arange(length), -(-count // _SEGMENTS_AT_ONCE))
        textures = np.concatenate([self.texture(frames[rows]) for rows in batches])
        return np.hstack([wide.reshape(count, -1), textures])
