"""How many threads compute. Idle ones spin, so too many are slower than one."""

from collections.abc import Iterator
from contextlib import contextmanager

MOST_THREADS = 16  # products of our size gain nothing from more


@contextmanager
def compute_threads(count: int | None = None, *, spare: int = 0) -> Iterator[None]:
    """Give torch `count` threads, or else the cores that this process may use, less `spare`."""
    import joblib  # unlike torch, it heeds a container's quota
    import threadpoolctl
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count or max(1, min(before, joblib.cpu_count() - spare, MOST_THREADS)))
    # NumPy's matrices here are tiny, and its own threads would take turns with torch's.
    numpys = threadpoolctl.ThreadpoolController().select(prefix="libscipy_openblas")
    try:
        with numpys.limit(limits=1):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def training_threads(count: int | None) -> Iterator[None]:
    import torch

    torch.set_flush_denormal(True)  # weights that decay towards zero would slow every product
    try:
        with compute_threads(count):
            yield
    finally:
        torch.set_flush_denormal(False)
