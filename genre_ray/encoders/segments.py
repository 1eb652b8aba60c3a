"""A track as segments of each excerpt, and as poorer variants of it."""

import zlib
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from genre_ray.features.layout import Layout
from genre_ray.features.steadying import HIGHEST_HZ, Steadier, steadier_of
from genre_ray.features.texture import emphasis, texture
from genre_ray.training.examples import Neighbours

SAMPLED_FRAMES = 8
HOP = 5  # frames between segments in pre-training, so that every frame is in some passage
_SEGMENT_FRAMES = 40  # 15 s of scattering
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

    @cached_property
    def emphasis(self) -> np.ndarray:
        return emphasis(self.steadier.layout)

    def __call__(self, track: np.ndarray) -> np.ndarray:
        versions = ([self.steady(excerpt), *self.varied(excerpt)] for excerpt in track)
        return np.stack([np.concatenate([*map(self.texture, own)]) for own in versions])

    def count(self, frames: np.ndarray) -> np.ndarray:
        return np.ones_like(frames)

    def width(self, layout: Layout) -> int:
        return (1 + len(self.variants)) * len(self.emphasis)

    def for_training(self, variants: tuple[Variant, ...]) -> Self:
        return replace(self, variants=variants)

    def steady(self, frames: np.ndarray, highest_hz: float = HIGHEST_HZ) -> np.ndarray:
        return self.steadier(frames, highest_hz=highest_hz)

    def texture(self, steady: np.ndarray) -> np.ndarray:
        return texture(steady, self.steadier.layout)

    def varied(self, excerpt: np.ndarray) -> list[np.ndarray]:
        """Steady frames of each variant. The excerpt is the seed, so all workers draw alike."""
        random, found = np.random.default_rng(zlib.crc32(excerpt[len(excerpt) // 2].tobytes())), []
        for variant in self.variants:
            seconds, hertz = (own[random.integers(len(own))] for own in variant)
            length = 1 + int(seconds / self.layout.frame_seconds)
            crop = excerpt[random.integers(max(1, len(excerpt) - length + 1)) :][:length]
            found.append(self.steady(crop, hertz))
        return found


@dataclass(frozen=True)
class Segments(Textures):
    """One row a segment or a variant: a few of its frames side by side, then its texture."""

    context: int = 1
    hop: int = 10  # frames from one segment to the next

    def __call__(self, track: np.ndarray) -> np.ndarray:
        count, rows = int(self.count(np.array(track.shape[1]))) - len(self.variants), []
        for excerpt in track:
            steady = self.steady(excerpt)
            length = min(len(steady), _SEGMENT_FRAMES)
            starts = np.linspace(0, len(steady) - length, count).astype(int)
            rows.append(self.rows(steady, starts[:, None] + np.arange(length)))
            rows += [self.rows(own, np.arange(len(own))[None]) for own in self.varied(excerpt)]
        return np.concatenate(rows)

    def count(self, frames: np.ndarray) -> np.ndarray:
        return 1 + np.maximum(frames - _SEGMENT_FRAMES, 0) // self.hop + len(self.variants)

    def width(self, layout: Layout) -> int:
        return SAMPLED_FRAMES * self.context * layout.width + len(self.emphasis)

    def rows(self, frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """`spans` are (segments, length) positions among the steady `frames`."""
        batches = np.array_split(np.arange(len(spans)), -(-len(spans) // _SEGMENTS_AT_ONCE))
        textures = np.concatenate([self._textures(frames[spans[n]], n) for n in batches])
        return np.hstack(
            [self._frames(frames, self.sampled(spans)).reshape(len(spans), -1), textures]
        )

    def sampled(self, spans: np.ndarray) -> np.ndarray:
        """(segments, `SAMPLED_FRAMES`) positions, spread evenly. Neighbours take other frames."""
        phases = (np.arange(len(spans))[:, None] % 5 + 0.5) / 5
        offsets = (np.arange(SAMPLED_FRAMES) + phases) * spans.shape[1] / SAMPLED_FRAMES
        return (spans[:, :1] + offsets).astype(int)

    def _textures(self, segments: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return self.texture(segments)

    def _frames(self, frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """An encoder of single frames takes every column. Those that steadying drops are 0."""
        sampled = Neighbours(self.context).at(frames[None], positions.ravel())
        wide = np.zeros((positions.size * self.context, self.layout.width), np.float32)
        wide[:, self.steadier.kept] = sampled.reshape(len(wide), -1)
        return wide


@dataclass(frozen=True)
class Passages(Segments):
    """The frames of a row follow each other, and have the steady columns alone."""

    transpose: int = 0  # the textures of an excerpt's segments take these shifts in turn

    def width(self, layout: Layout) -> int:
        return SAMPLED_FRAMES * self.steadier.layout.width + len(self.emphasis)

    def sampled(self, spans: np.ndarray) -> np.ndarray:
        """From the start of the first segment to the end of the last."""
        count, length = spans.shape
        shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        offsets = (shares * max(0, length - SAMPLED_FRAMES)).astype(int)[:, None]
        return spans[:, :1] + np.minimum(offsets + np.arange(SAMPLED_FRAMES), length - 1)

    def _textures(self, segments: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        shifts = (numbers + self.transpose) % (2 * self.transpose + 1) - self.transpose
        for segment, shift in zip(segments, shifts.tolist(), strict=True):
            if shift:
                segment[:] = segment[:, _transposition(self.steadier.layout, shift)]
        return self.texture(segments)

    def _frames(self, frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return frames[positions]


@cache
def _transposition(steady: Layout, shift: int) -> np.ndarray:
    """For each column, that of the same rate `shift` bands on, or as far on as there is one."""
    band, rate = np.transpose([*((band, -1) for band in steady.bands), *steady.modulations])
    distances = np.abs(band[:, None] + shift - band)
    return np.where(rate[:, None] == rate, distances, np.inf).argmin(1)
