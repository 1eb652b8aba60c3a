"""`--features kymatio`: kymatio's scattering, with a plain logarithm."""

import math
import warnings
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.features.layout import Paths
from genre_ray.features.scattering.columns import Column
from genre_ray.features.scattering.extractor import ScatteringExtractor


class KymatioExtractor(ScatteringExtractor):
    cost: ClassVar = 10.0  # it pads every clip to 30 s, and takes seconds to build its filters

    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        """kymatio is built for one length, so other audio is mirrored or cut to fit it."""
        import torch

        hop = self.window // 2
        size = max(30 * self.sample_rate, 16 * hop)
        transform = _transform(self.q, hop, size, device)
        margin = 0 if len(waveform) <= size else 3
        kept = math.ceil(size / hop) if not margin else size // hop - 2 * margin
        frames = math.ceil(len(waveform) / hop)
        starts = range(0, frames * hop, kept * hop)
        padding = (margin * hop, max(0, starts[-1] + size - len(waveform)))
        padded = torch.from_numpy(np.pad(waveform, padding, "reflect"))
        with torch.inference_mode():
            blocks = [transform(padded[start : start + size].to(device)) for start in starts]
        values = torch.cat([block[:, margin : margin + kept] for block in blocks], 1).T[:frames]
        return ((values.abs() + 2**-20).log() if self.log else values).cpu().numpy()

    def paths(self) -> Paths:
        return Paths(_columns(self.q, self.window // 2), 2**-20 * self.log, is_relative=False)


@cache
def _columns(q: tuple[int, int], hop: int) -> tuple[Column, ...]:
    meta = _transform(q, hop, hop, "cpu").meta()  # the shortest is far the quickest to build
    return tuple(
        Column(len(path), *[*path, None, None][:2], *hertz[: len(path)])
        for path, hertz in zip(meta["key"], (meta["xi"] * SAMPLE_RATE).tolist(), strict=True)
    )


@lru_cache(maxsize=2)
def _transform(q: tuple[int, int], hop: int, size: int, device: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        # `kymatio.torch` also imports the 3-D transform, which fails on SciPy 1.17.
        from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

        return ScatteringTorch1D(J=round(math.log2(hop)), shape=size, Q=q, T=hop).to(device)
