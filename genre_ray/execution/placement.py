"""The one rule for whether work runs in this process or on Ray."""

from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources

RAY_PAYS_FROM_SECONDS = 15
"""Of one core's work. With less, this process is done before Ray has started and caught up."""


def runs_here(resources: Resources, *, seconds: float, pieces: int) -> bool:
    """For work of about `seconds` on one core, in `pieces` that could run side by side."""
    if cluster.is_given() or resources.device == "gpu" or resources.workers:
        return False
    if seconds <= RAY_PAYS_FROM_SECONDS:
        return True
    return pieces == 1 and not (resources.device == "auto" and _has_gpu())


def stays_with_driver(seconds: float) -> bool:
    """On Ray, for one piece: a new worker would take about as long to import torch.

    A head that offers no CPUs is spared all work.
    """
    return seconds <= RAY_PAYS_FROM_SECONDS and cluster.own_node_has_cpus()


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
