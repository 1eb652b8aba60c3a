"""Scattering from its definition: float64, every path at the full rate, sharing no product code.

A signal followed by its mirror image is one period of its symmetric extension, so plain circular
convolution over that period is exact.
"""

import numpy as np
from scipy.fft import fft, ifft


def gaussian(omega, center, sigma):
    return sum(np.exp(-0.5 * (sigma * (omega - 2 * np.pi * m - center)) ** 2) for m in range(-1, 3))


def bank(q, window, morlet, omega):
    sigma0, rho = 2 / np.sqrt(3), 2 ** (-1 / q)
    top = sigma0 / (2 * (1 - rho))
    count = 1 + round(q * np.log2(window / (4 * q)))
    extra = round((rho - sigma0 / (4 * top)) / (1 - rho))
    step = np.pi * rho**count * (1 - sigma0 / (4 * top * rho)) / extra
    centers = [np.pi * (1 + rho) / 2 * rho**j for j in range(count)]
    sigmas = [top / rho**j for j in range(count)]
    centers += [centers[-1] - (j + 1) * step for j in range(extra)]
    sigmas += [sigmas[-1]] * extra

    def response(at, j):
        correction = morlet * gaussian(0, centers[j], sigmas[j]) * gaussian(at, 0, sigmas[j])
        return gaussian(at, centers[j], sigmas[j]) - correction

    fine = np.linspace(0, 2 * np.pi, 2**14)
    gain = np.sqrt(2 / sum(response(fine, j) ** 2 for j in range(count)).max())
    wavelets = [gain * response(omega, j) for j in range(len(centers))]
    bandwidths = np.pi * sigma0 / (2 * np.array(sigmas))
    return wavelets, gaussian(omega, 0, sigmas[-1]), centers, bandwidths


def scatter(waveform, q=(8, 2), window=16384):
    """Raw (frames, columns), each column's order, and the log features."""
    hop, length = window // 2, len(waveform)
    spectrum = fft(np.concatenate([waveform, waveform[::-1]]).astype(float))
    omega = 2 * np.pi * np.arange(2 * length) / (2 * length)
    psi1, phi1, _, bandwidths = bank(q[0], window, False, omega)
    psi2, phi2, rates, _ = bank(q[1], window, True, omega)

    def average(transform, phi):
        return ifft(transform * phi).real[:length:hop] * np.sqrt(hop)

    first, second, parents = [], [], []
    for wavelet, bandwidth in zip(psi1, bandwidths, strict=True):
        envelope = fft(abs(ifft(spectrum * wavelet)))
        first.append(average(envelope, phi2))
        for modulation, rate in zip(psi2, rates, strict=True):
            if rate < bandwidth:
                second.append(average(fft(abs(ifft(envelope * modulation))), phi2))
                parents.append(first[-1])
    zeroth, epsilon = [average(spectrum, phi1)], 2**-20 * np.sqrt(hop)
    ratios = np.array(second) / (np.array(parents) + epsilon)
    orders = np.repeat([0, 1, 2], [1, len(first), len(second)])
    logs = np.log(abs(np.vstack([zeroth, first, ratios])) + epsilon)
    return np.vstack([zeroth, first, second]).T, orders, logs.T
