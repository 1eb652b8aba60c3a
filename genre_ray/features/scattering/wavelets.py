"""ScatNet's wavelet banks (Andén and Mallat, "Deep Scattering Spectrum", 2014), as formulas.

Frequencies are in radians per input sample, and spreads are standard deviations in samples.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

_SIGMA_0 = 2 / math.sqrt(3)


@dataclass(frozen=True)
class Bank:
    """Wavelets from high to low frequency: geometrically spaced, then linearly down to DC."""

    centers: np.ndarray
    spreads: np.ndarray
    zero_mean: bool
    gain: float = 1.0

    @property
    def bandwidths(self) -> np.ndarray:
        return math.pi * _SIGMA_0 / (2 * self.spreads)

    def wavelet(self, index: int, frequencies: np.ndarray) -> np.ndarray:
        """The real frequency response of one wavelet: Gabor, or Morlet where `zero_mean`."""
        center, spread = self.centers[index], self.spreads[index]
        response = _gaussian(frequencies - center, spread)
        if self.zero_mean:
            response -= _gaussian(center, spread) * _gaussian(frequencies, spread)
        return self.gain * response

    def low_pass(self, frequencies: np.ndarray) -> np.ndarray:
        return _gaussian(frequencies, self.spreads[-1])

    def low_pass_in_time(self, samples: np.ndarray) -> np.ndarray:
        spread = self.spreads[-1]
        return np.exp(-0.5 * (samples / spread) ** 2) / (spread * math.sqrt(2 * math.pi))


def wavelet_bank(q: int, window: int, *, zero_mean: bool) -> Bank:
    """A bank of `q` >= 2 wavelets an octave whose longest fits `window` samples."""
    ratio = 2 ** (-1 / q)
    top_spread = _SIGMA_0 / (2 * (1 - ratio))
    geometric = 1 + round(q * math.log2(window / (4 * q)))
    linear = round((ratio - _SIGMA_0 / (4 * top_spread)) / (1 - ratio))
    step = math.pi * ratio**geometric * (1 - _SIGMA_0 / (4 * top_spread * ratio)) / linear

    index = np.arange(geometric + linear)
    scales = ratio ** np.minimum(index, geometric - 1)
    centers = math.pi * (1 + ratio) / 2 * scales - step * np.maximum(index - geometric + 1, 0)
    bank = Bank(centers, top_spread / scales, zero_mean)

    # The summed energy ripples evenly in log-frequency, so a logarithmic grid finds its peak.
    grid = np.geomspace(centers[geometric - 1], 2 * math.pi, 48 * geometric)
    energy = np.sum([bank.wavelet(j, grid) ** 2 for j in range(geometric)], axis=0)
    return replace(bank, gain=math.sqrt(2 / energy.max()))


def paths(first: Bank, second: Bank) -> np.ndarray:
    """(j1, j2) -> whether wavelet j2 is slow enough to find anything in the envelope of j1."""
    return second.centers < first.bandwidths[:, None]


def _gaussian(offsets: np.ndarray, spread: float) -> np.ndarray:
    wrapped = (offsets + math.pi) % (2 * math.pi) - math.pi
    return np.exp(-0.5 * (spread * wrapped) ** 2)
