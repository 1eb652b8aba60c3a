"""The scattering cascade on blocks of one fixed length.

A wavelet is narrow, so its band is cut out of the spectrum and inverted alone, at a few samples
a hop. That shifts the band in frequency, which the modulus does not see.
"""

import math
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from genre_ray.features.wavelets import Bank

MARGIN_HOPS = 3
"""Context on each side of a frame: 3.7 standard deviations of the slowest path."""

# Band widths, in standard deviations of the wavelet. Slow paths cost little and average few
# samples, so there is a floor on the rate as well. Rates are in samples a hop.
_FIRST_WIDTH = 6.3
_SECOND_WIDTH = 5.3
_MIN_RATE = 16
_LOW_PASS_RATE = 4
_SHARED_RATE = 24  # envelope spectra are gathered up to here once, for all slow wavelets
_RATES = sorted(factor << shift for factor in (2, 3) for shift in range(20))

# Keeps the square root differentiable at zero; far below anything the features resolve.
_TINY = torch.tensor(1e-30)


class _Bands(NamedTuple):
    """First-order wavelets that share a rate."""

    starts: list[int]  # each band's first bin
    filters: torch.Tensor  # (wavelets, bins)


class _Modulation(NamedTuple):
    """One second-order wavelet."""

    parents: int  # it applies to this many of the highest first-order wavelets
    start: int
    filter: torch.Tensor  # (bins,)
    averaging: torch.Tensor  # (2 * MARGIN_HOPS, rate): the low-pass in time, cut into hops


def paths(first: Bank, second: Bank) -> np.ndarray:
    """(j1, j2) -> whether wavelet j2 is slow enough to find anything in the envelope of j1."""
    return second.centers < first.bandwidths[:, None]


class Cascade:
    """Unscaled scattering of (blocks, hops * hop) samples, as (blocks, frames, columns).

    Frame t is centred on sample (t + MARGIN_HOPS) * hop of its block.
    """

    def __init__(self, first: Bank, second: Bank, hop: int, hops: int, device: torch.device):
        self._hop, self._hops, self._device = hop, hops, device
        self._bin = 2 * math.pi / (hop * hops)

        rates = [self._rate(_FIRST_WIDTH, spread) for spread in first.spreads]
        self._bands = [
            self._band_group(first, list(group), rate)
            for rate, group in groupby(range(len(rates)), rates.__getitem__)
        ]
        pairs = paths(first, second)
        self._modulations = [
            self._modulation(second, int(j2), int(pairs[:, j2].sum()))
            for j2 in np.flatnonzero(pairs.any(axis=0))
        ]
        _, low = self._band(0, _LOW_PASS_RATE)
        self._low_passes = self._filter([first.low_pass(low)] + [second.low_pass(low)] * len(rates))
        # Order 2 is computed by j2 but laid out by j1.
        computed_at = np.cumsum(pairs.T).reshape(pairs.T.shape).T[pairs] - 1
        self._layout = torch.from_numpy(computed_at).to(device)

    def __call__(self, blocks: torch.Tensor) -> torch.Tensor:
        spectrum = torch.fft.rfft(blocks, norm="forward")
        envelopes = []
        for starts, filters in self._bands:
            bands = torch.stack([_bins(spectrum, start, filters.shape[1]) for start in starts], 1)
            envelopes.append(torch.fft.rfft(_envelope(bands.mul_(filters)), norm="forward"))

        shared = _gather(envelopes, len(self._low_passes) - 1, 0, _SHARED_RATE * self._hops)
        width = self._low_passes.shape[1]
        low = torch.cat(
            [_bins(spectrum, -width // 2, width)[:, None], _bins(shared, -width // 2, width)], 1
        )
        # The band starts half its width below DC, which flips the sign of odd samples only.
        smooth = torch.fft.ifft(low * self._low_passes, norm="forward").real[..., ::_LOW_PASS_RATE]
        smooth = smooth[..., MARGIN_HOPS : self._hops - MARGIN_HOPS + 1]
        return torch.cat([smooth, self._second_order(envelopes, shared)], 1).transpose(1, 2)

    def _second_order(self, envelopes: list[torch.Tensor], shared: torch.Tensor) -> torch.Tensor:
        by_hop = []
        for parents, start, response, averaging in self._modulations:
            if start + len(response) <= shared.shape[-1]:
                bands = _bins(shared[:, :parents], start, len(response)) * response
            else:
                bands = _gather(envelopes, parents, start, len(response)).mul_(response)
            # With the short side on the left, this product is three times as fast.
            weighted = averaging @ _envelope(bands).view(-1, averaging.shape[1]).T
            by_hop.append(weighted.view(len(averaging), -1, parents, self._hops))
        # Frame t sums hop t + k weighted by piece k of the low-pass: a diagonal.
        windows = torch.cat(by_hop, 2).unfold(-1, 2 * MARGIN_HOPS, 1)
        return windows.diagonal(dim1=0, dim2=-1).movedim(-1, 0).sum(0)[:, self._layout]

    def _band_group(self, bank: Bank, indices: list[int], rate: int) -> _Bands:
        bands = [self._band(bank.centers[j], rate) for j in indices]
        responses = [bank.wavelet(j, band[1]) for j, band in zip(indices, bands, strict=True)]
        return _Bands([start for start, _ in bands], self._filter(responses))

    def _modulation(self, bank: Bank, index: int, parents: int) -> _Modulation:
        rate = self._rate(_SECOND_WIDTH, bank.spreads[index])
        start, frequencies = self._band(bank.centers[index], rate)
        times = (np.arange(2 * MARGIN_HOPS * rate) / rate - MARGIN_HOPS) * self._hop
        averaging = (bank.low_pass_in_time(times) * self._hop / rate).reshape(-1, rate)
        return _Modulation(
            parents,
            start,
            self._filter([bank.wavelet(index, frequencies)])[0],
            torch.tensor(averaging, dtype=torch.float32, device=self._device),
        )

    def _rate(self, width: float, spread: float) -> int:
        needed = max(_MIN_RATE, width * self._hop / (2 * math.pi * spread))
        return next(rate for rate in _RATES if rate >= needed)

    def _band(self, center: float, rate: int) -> tuple[int, np.ndarray]:
        bins = rate * self._hops
        start = round(center / self._bin) - bins // 2
        return start, (start + np.arange(bins)) * self._bin

    def _filter(self, responses: list[np.ndarray]) -> torch.Tensor:
        # Real, but stored as complex: torch would convert on every product. Tails are zeroed
        # because denormal numbers are slow.
        stacked = np.stack(responses)
        stacked[np.abs(stacked) < 1e-12] = 0
        return torch.tensor(stacked, dtype=torch.complex64, device=self._device)


def _bins(spectrum: torch.Tensor, start: int, count: int) -> torch.Tensor:
    """Consecutive bins of a real signal's spectrum, also below DC and above Nyquist."""
    beyond = start + count - spectrum.shape[-1]
    inside = spectrum[..., max(start, 0) : start + count]
    if start < 0:
        inside = torch.cat([spectrum[..., 1 : 1 - start].flip(-1).conj(), inside], -1)
    if beyond > 0:
        inside = torch.cat([inside, spectrum[..., -1 - beyond : -1].flip(-1).conj()], -1)
    return inside


def _gather(groups: list[torch.Tensor], rows: int, start: int, count: int) -> torch.Tensor:
    """The same bins of the first `rows` envelopes; zero past each envelope's own Nyquist."""
    gathered = groups[0].new_empty(len(groups[0]), rows, count)
    row = 0
    for group in groups:
        if row >= rows:
            break
        part = group[:, : rows - row, start : start + count]
        _, height, width = part.shape
        gathered[:, row : row + height, :width] = part
        if width < count:
            gathered[:, row : row + height, width:] = 0
        row += height
    return gathered


def _envelope(bands: torch.Tensor) -> torch.Tensor:
    # Three times as fast as `abs`, which guards against an overflow that audio cannot reach.
    squares = torch.view_as_real(torch.fft.ifft(bands, norm="forward")).square_()
    power = squares[..., 0] + squares[..., 1]
    return (power + _TINY if power.requires_grad else power).sqrt_()
