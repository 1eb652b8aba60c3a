"""Waveform in, frames out; and the feature-set format."""

from genre_ray.errors import GenreRayError


def check_shape(q: tuple[int, int], window: int) -> None:
    """Scattering's limits. They are here because settings load without torch."""
    if window not in [1 << power for power in range(10, 18)]:
        raise GenreRayError(f"window is {window}: use a power of two from 1024 to 131072")
    if len(q) != 2 or not 2 <= q[1] <= q[0] <= 32:
        raise GenreRayError(f"q is {q}: use two numbers with 2 <= second <= first <= 32")
