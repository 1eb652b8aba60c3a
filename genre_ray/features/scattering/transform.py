"""The scattering transform of Kleć and Koržinek (2015), for audio of any length."""

import math
from functools import lru_cache

import numpy as np
import torch

from genre_ray.errors import GenreRayError
from genre_ray.features.scattering.cascade import MARGIN_HOPS, Cascade
from genre_ray.features.scattering.columns import banks, check_shape, columns
from genre_ray.memory import reuse_freed_arrays

# Audio is cut into overlapping blocks of one of these lengths, in hops. The longest keeps the
# transforms inside the CPU's cache, and 30 s is exactly three of them.
_BLOCK_HOPS = (8, 10, 12, 14, 16, 20, 24, 28, 32)
_OVERLAP_HOPS = 2 * MARGIN_HOPS - 1
_CPU_SAMPLES_AT_ONCE = 1 << 20
_GPU_SAMPLES_AT_ONCE = 1 << 25


class Scattering(torch.nn.Module):
    """Second-order scattering at 22,050 Hz: (..., samples) -> (..., frames, columns).

    This is ScatNet's transform without its intermediate subsampling: Gabor wavelets, then
    Morlet, with mirrored ends. Frame t is centred on sample t * window / 2. An array gives an
    array; a tensor gives a tensor on its own device, and gradients flow through.

    Args:
        q: wavelets an octave in the first and the second bank.
        window: the averaging window in samples, a power of two. 16,384 is the paper's 740 ms.
        log: divide order 2 by its parent and take logarithms. False gives raw values.

    >>> Scattering()(np.zeros(30 * 22050)).shape
    (81, 747)
    """

    def __init__(self, *, q: tuple[int, int] = (8, 2), window: int = 16384, log: bool = True):
        super().__init__()
        check_shape(q, window)
        reuse_freed_arrays()
        self.q, self.window, self.log = (q[0], q[1]), window, log
        self.hop = window // 2
        self.columns = list(columns(self.q, window))
        self._parents = torch.tensor(
            [
                1 + column.j1
                for column in self.columns
                if column.j1 is not None and column.order == 2
            ]
        )

    def forward[Signal: (np.ndarray, torch.Tensor)](self, waveform: Signal) -> Signal:
        if not isinstance(waveform, torch.Tensor):
            return self.forward(
                torch.from_numpy(np.require(waveform, requirements=["C", "W"]))
            ).numpy()
        if not waveform.is_floating_point():
            raise GenreRayError(f"samples are {waveform.dtype}: give floats scaled to [-1, 1]")
        if waveform.ndim == 0 or waveform.numel() == 0:
            raise GenreRayError(f"the waveform has shape {tuple(waveform.shape)} and no samples")
        with torch.autocast(waveform.device.type, enabled=False):
            frames = self._scatter(waveform.reshape(-1, waveform.shape[-1]).float())
        return frames.reshape(*waveform.shape[:-1], *frames.shape[1:])

    def _scatter(self, signals: torch.Tensor) -> torch.Tensor:
        frames = math.ceil(signals.shape[1] / self.hop)
        blocks = math.ceil(frames / (_BLOCK_HOPS[-1] - _OVERLAP_HOPS))
        hops = next(size for size in _BLOCK_HOPS if blocks * (size - _OVERLAP_HOPS) >= frames)
        cascade = _cascade(self.q, self.window, hops, signals.device)
        size, stride = hops * self.hop, (hops - _OVERLAP_HOPS) * self.hop

        budget = _CPU_SAMPLES_AT_ONCE if signals.is_cpu else _GPU_SAMPLES_AT_ONCE
        at_once = max(1, budget // size)
        output = signals.new_empty(len(signals), blocks, hops - _OVERLAP_HOPS, len(self.columns))
        height = max(1, at_once // blocks)
        for row in range(0, len(signals), height):
            for block in range(0, blocks, at_once):
                count = min(at_once, blocks - block)
                start = block * stride - MARGIN_HOPS * self.hop
                stop = start + (count - 1) * stride + size
                padded = _mirrored(signals[row : row + height], start, stop)
                raw = cascade(padded.unfold(1, size, stride).flatten(0, 1))
                finished = self._finish(raw).unflatten(0, (-1, count))
                output[row : row + height, block : block + count] = finished
        return output.flatten(1, 2)[:, :frames]

    def _finish(self, raw: torch.Tensor) -> torch.Tensor:
        scale = math.sqrt(self.hop)  # ScatNet's: it keeps energy when it subsamples
        if not self.log:
            return raw * scale
        epsilon = 2**-20 * scale
        values = raw.abs() * scale
        parents = values[..., self._parents.to(raw.device)] + epsilon
        lower, second = values.split([len(self.columns) - parents.shape[-1], parents.shape[-1]], -1)
        return (torch.cat([lower, second / parents], -1) + epsilon).log()


def _mirrored(signals: torch.Tensor, start: int, stop: int) -> torch.Tensor:
    """Samples `start` to `stop` of signals reflected about both ends, end samples repeated."""
    length = signals.shape[1]
    pieces = []
    while start < stop:
        lap, begin = divmod(start, length)
        end = min(length, begin + stop - start)
        if lap % 2:
            pieces.append(signals[:, length - end : length - begin].flip(1))
        else:
            pieces.append(signals[:, begin:end])
        start += end - begin
    return torch.cat(pieces, 1)  # a copy even of one piece, whose strides could be anything


@lru_cache(maxsize=4 * len(_BLOCK_HOPS))
def _cascade(q: tuple[int, int], window: int, hops: int, device: torch.device) -> Cascade:
    with torch.inference_mode(False):  # the filters outlive the call, and may meet autograd
        return Cascade(*banks(q, window), window // 2, hops, device)
