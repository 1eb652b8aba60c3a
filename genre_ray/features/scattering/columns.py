"""What each column of scattering is. It needs no torch."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.errors import GenreRayError
from genre_ray.features.scattering.wavelets import Bank, paths, wavelet_bank


class Column(NamedTuple):
    """One feature. Indices count from the highest wavelet; what an order lacks is None."""

    order: int
    j1: int | None = None
    j2: int | None = None
    center_hz: float | None = None
    modulation_hz: float | None = None


def check_shape(q: tuple[int, int], window: int) -> None:
    if window not in [1 << power for power in range(10, 18)]:
        raise GenreRayError(f"window is {window}: use a power of two from 1024 to 131072")
    if len(q) != 2 or not 2 <= q[1] <= q[0] <= 32:
        raise GenreRayError(f"q is {q}: use two numbers with 2 <= second <= first <= 32")


@cache
def banks(q: tuple[int, int], window: int) -> tuple[Bank, Bank]:
    return wavelet_bank(q[0], window, zero_mean=False), wavelet_bank(q[1], window, zero_mean=True)


@cache
def columns(q: tuple[int, int], window: int) -> tuple[Column, ...]:
    center, rate = (bank.centers * SAMPLE_RATE / (2 * math.pi) for bank in banks(q, window))
    pairs = np.argwhere(paths(*banks(q, window))).tolist()
    return (
        Column(0),
        *(Column(1, j1, None, float(hz)) for j1, hz in enumerate(center)),
        *(Column(2, j1, j2, float(center[j1]), float(rate[j2])) for j1, j2 in pairs),
    )
