"""Holding a device's result to a reference, and timing work that it does asynchronously."""

import warnings

import torch
from threadpoolctl import threadpool_limits

from benchmarks.clocks import side_by_side


def check(name, ours, expected, limit):
    ours, expected = (torch.as_tensor(values).cpu().double() for values in (ours, expected))
    error = float((ours - expected).norm() / expected.norm())
    if not error < limit:
        raise SystemExit(f"{name} is {error:.2%} from its reference; the limit is {limit:.2%}")
    print(f"{name} agrees with its reference to {error:.3%}")


def seconds(action, device, rounds=3):
    synchronise = torch.cuda.synchronize if device != "cpu" else lambda: None
    return side_by_side(lambda: (action(), synchronise()), rounds=rounds)[0]


def product_rate(device, dtype, size=4096):
    """The best of a few sizes and, on a CPU, of both libraries: MKL is uneven on AMD's."""
    rates = []
    for side in (size // 4, size // 2, size):
        matrix = torch.randn(side, side, device=device).to(dtype)
        is_plain = device == "cpu" and dtype == torch.float32
        for own in [matrix, matrix.numpy()] if is_plain else [matrix]:
            with threadpool_limits(torch.get_num_threads(), "blas"):
                rates.append(2 * side**3 / seconds(lambda m=own: m @ m, device))
    return max(rates)


def waits(action, device):
    """How often the host waits for the device, or copies to it, during `action`."""
    if device == "cpu":
        return 0
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            action()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing" in str(each.message) for each in caught)
