"""The scattering cascade on blocks of one fixed length.

A wavelet is narrow, so its band is cut out of the spectrum and inverted alone, at a few samples
a hop. That shifts the band in frequency, which the modulus does not see.
"""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from genre_ray.features.scattering.wavelets import Bank, paths

MARGIN_HOPS = 3
"""Context on each side of a frame: 3.7 standard deviations of the slowest path."""

# Band widths, in standard deviations of the wavelet. Slow paths cost little and average few
# samples, so there is a floor on the rate as well. Rates are in samples a hop.
_FIRST_WIDTH = 6.3
_SECOND_WIDTH = 5.3
_MIN_RATE = 16
_LOW_PASS_RATE = 4
_RATES = sorted(factor << shift for factor in (2, 3) for shift in range(20))


class _Bands(NamedTuple):
    """First-order wavelets that share a rate."""

    starts: list[int]  # each band's first bin
    filters: torch.Tensor  # (wavelets, bins)


class _Modulation(NamedTuple):
    """One second-order wavelet."""

    parents: int  # it applies to this many of the highest first-order wavelets
    start: int
    filter: torch.Tensor  # (bins,)


class _Modulations(NamedTuple):
    """Second-order wavelets that share a rate, fastest first."""

    members: list[_Modulation]
    averaging: torch.Tensor  # (2 * MARGIN_HOPS, rate): the low-pass in time, cut into hops


class Cascade:
    """Unscaled scattering of (blocks, hops * hop) samples, as (blocks, frames, columns).

    Frame t is centred on sample (t + MARGIN_HOPS) * hop of its block.
    """

    def __init__(self, first: Bank, second: Bank, hop: int, hops: int, device: torch.device):
        self._hop, self._hops, self._device = hop, hops, device
        self._bin = 2 * math.pi / (hop * hops)

        self._bands = [
            self._band_group(first, indices, rate)
            for rate, indices in self._by_rate(first, range(len(first.centers)), _FIRST_WIDTH)
        ]
        pairs = paths(first, second)
        used = np.flatnonzero(pairs.any(axis=0)).tolist()
        self._modulations = [
            self._modulation_group(second, indices, rate, pairs.sum(axis=0))
            for rate, indices in self._by_rate(second, used, _SECOND_WIDTH)
        ]
        low = np.arange(_LOW_PASS_RATE * hops // 2 + 1) * self._bin
        self._low_passes = self._filter([first.low_pass(low)] + [second.low_pass(low)] * len(pairs))
        turn = 1j * np.exp(-1j * self._bin * np.arange(hop * hops // 2 + 1))
        unpacking = np.stack([1 - turn, 1 + turn]) / (2 * hop * hops)
        self._unpacking = torch.tensor(unpacking, dtype=torch.complex64, device=device)
        # Order 2 is computed by j2 but laid out by j1.
        computed_at = np.cumsum(pairs.T).reshape(pairs.T.shape).T[pairs] - 1
        self._layout = torch.from_numpy(computed_at).to(device)

    def __call__(self, blocks: torch.Tensor) -> torch.Tensor:
        spectrum = self._spectrum(blocks)
        envelopes = []
        for starts, filters in self._bands:
            bands = torch.stack(_windows(spectrum, starts, filters.shape[1]), 1)
            envelopes.append(torch.fft.rfft(_envelope(bands.mul_(filters)), norm="forward"))
        return torch.cat([self._smooth(spectrum, envelopes), self._second_order(envelopes)], 1).mT

    def _spectrum(self, blocks: torch.Tensor) -> torch.Tensor:
        """`rfft` by a complex transform of half the length, which MKL plans far more quickly."""
        pairs = torch.view_as_complex(blocks.unflatten(-1, (-1, 2)))
        packed = torch.fft.fft(pairs)
        packed = torch.cat([packed, packed[:, :1]], 1)
        mirrored = packed.flip(-1).conj_physical_().mul_(self._unpacking[1])
        return mirrored.addcmul_(packed, self._unpacking[0])

    def _smooth(self, spectrum: torch.Tensor, envelopes: list[torch.Tensor]) -> torch.Tensor:
        """Orders 0 and 1."""
        bins = self._low_passes.shape[1]
        low = torch.cat([group[..., :bins] for group in [spectrum[:, None], *envelopes]], 1)
        smooth = torch.fft.irfft(low * self._low_passes, norm="forward")[..., ::_LOW_PASS_RATE]
        return smooth[..., MARGIN_HOPS : self._hops - MARGIN_HOPS + 1]

    def _second_order(self, envelopes: list[torch.Tensor]) -> torch.Tensor:
        # Each slower wavelet needs fewer bins of more envelopes, so one array is carried along.
        carried, *waiting = envelopes
        by_hop = []
        for members, averaging in self._modulations:
            first, last = members[0], members[-1]
            reach = max(first.start + len(first.filter), 1 - last.start)
            joined = [carried]
            while sum(group.shape[1] for group in joined) < last.parents:
                joined.append(waiting.pop(0))
            carried = _concatenated([_first_bins(group, reach) for group in joined])
            shared = _bins(carried, last.start, first.start + len(first.filter) - last.start)
            for parents, start, response in members:  # one at a time, to stay in the cache
                bands = shared[:, :parents].narrow(-1, start - last.start, len(response)) * response
                # With the short side on the left, this product is three times as fast.
                weighted = averaging @ _envelope(bands).view(-1, averaging.shape[1]).T
                by_hop.append(weighted.view(len(averaging), len(carried), -1, self._hops))
        # Frame t sums hop t + k weighted by piece k of the low-pass: a diagonal.
        windows = torch.cat(by_hop, 2).unfold(-1, 2 * MARGIN_HOPS, 1)
        return windows.diagonal(dim1=0, dim2=-1).movedim(-1, 0).sum(0)[:, self._layout]

    def _band_group(self, bank: Bank, indices: list[int], rate: int) -> _Bands:
        bands = [self._band(bank.centers[j], rate) for j in indices]
        responses = [bank.wavelet(j, band[1]) for j, band in zip(indices, bands, strict=True)]
        return _Bands([start for start, _ in bands], self._filter(responses))

    def _modulation_group(
        self, bank: Bank, indices: list[int], rate: int, parents: np.ndarray
    ) -> _Modulations:
        starts, filters = self._band_group(bank, indices, rate)
        times = (np.arange(2 * MARGIN_HOPS * rate) / rate - MARGIN_HOPS) * self._hop
        averaging = (bank.low_pass_in_time(times) * self._hop / rate).reshape(-1, rate)
        return _Modulations(
            list(map(_Modulation, parents[indices].tolist(), starts, filters, strict=True)),
            torch.tensor(averaging, dtype=torch.float32, device=self._device),
        )

    def _by_rate(
        self, bank: Bank, indices: Iterable[int], width: float
    ) -> list[tuple[int, list[int]]]:
        groups = groupby(indices, lambda j: self._rate(width, bank.spreads[j]))
        return [(rate, list(group)) for rate, group in groups]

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


def _windows(spectrum: torch.Tensor, starts: list[int], count: int) -> list[torch.Tensor]:
    """`count` bins from each of the falling `starts`."""
    span = _bins(spectrum, starts[-1], starts[0] - starts[-1] + count)
    return [span.narrow(-1, start - starts[-1], count) for start in starts]


def _first_bins(spectrum: torch.Tensor, count: int) -> torch.Tensor:
    """Zero past the signal's own Nyquist."""
    lacking = count - spectrum.shape[-1]
    return functional.pad(spectrum, (0, lacking)) if lacking > 0 else spectrum[..., :count]


def _concatenated(groups: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat(groups, 1) if len(groups) > 1 else groups[0]


def _envelope(bands: torch.Tensor) -> torch.Tensor:
    signal = torch.fft.ifft(bands, norm="forward")
    if signal.device.type == "cpu" and not signal.requires_grad:  # where torch's `abs` is slow
        return torch.from_numpy(np.abs(signal.numpy()))
    return signal.abs()
