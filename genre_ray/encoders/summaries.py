"""An excerpt of any features as one vector."""

import zlib
from dataclasses import dataclass

import numpy as np

from genre_ray.encoders.segments import Textures, Variant
from genre_ray.features.layout import Layout
from genre_ray.features.texture import emphasis

_TEXTURE_SHARE = 0.4  # of the squared distance, beside a pretrained encoder


@dataclass(frozen=True)
class Summaries:
    """One row an excerpt: its vector, then those of its `variants`.

    A vector is the mean of a pretrained encoder's columns, then the texture of any others.
    """

    layout: Layout
    variants: tuple[Variant, ...] = ()

    def __call__(self, track: np.ndarray) -> np.ndarray:
        learned, others = self.layout.parts(track)
        vectors = np.stack([self._means(excerpt) for excerpt in learned])
        if plain := self.layout.plain:
            textures = Textures(plain, self.variants)(others)
            vectors = np.dstack([vectors, textures.reshape(*vectors.shape[:2], -1)])
        return vectors.reshape(len(track), -1)

    def count(self, frames: np.ndarray) -> np.ndarray:
        return np.ones_like(frames)

    def width(self, layout: Layout) -> int:
        return (1 + len(self.variants)) * len(self.emphasis())

    def emphasis(self) -> np.ndarray:
        """Each entry's share of a squared distance."""
        shares = np.ones(self.layout.learned, np.float32)
        shares *= (1 - _TEXTURE_SHARE) / max(1, len(shares))
        if plain := self.layout.plain:
            own = emphasis(Textures(plain).steadier.layout)
            return np.concatenate([shares, _TEXTURE_SHARE * own / own.sum()])
        return shares

    def _means(self, frames: np.ndarray) -> np.ndarray:
        random, crops = np.random.default_rng(zlib.crc32(frames[0].tobytes())), [frames]
        for variant in self.variants:
            length = 1 + int(random.choice(variant.seconds) / self.layout.frame_seconds)
            crops.append(frames[random.integers(max(1, len(frames) - length + 1)) :][:length])
        return np.stack([crop.mean(0) for crop in crops])
