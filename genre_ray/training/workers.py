"""The workers that train one model together. A loop written for several also runs alone."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from genre_ray.errors import GenreRayError
from genre_ray.precision import has_bfloat16

_MOST_CPU_BYTES = 4_000_000_000
_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Workers:
    rank: int = 0
    size: int = 1
    reduce: Callable[[torch.Tensor], object] | None = None  # sums over workers, in place
    device: str = "cpu"
    memory_gb: float | None = None

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Over all workers, in place."""
        if self.reduce:
            self.reduce(tensor)
        return tensor

    def broadcast(self, tensor: torch.Tensor) -> torch.Tensor:
        """The leader's values, in place."""
        return self.sum(tensor if self.is_leader else tensor.zero_())

    def agree(self, value: float) -> float:
        """The leader's value. Workers that branch on their own could fall out of step."""
        if not self.reduce:
            return float(value)
        return float(self.broadcast(torch.tensor([value], dtype=torch.float64, device=self.device)))

    def dtype(self, precision: str) -> torch.dtype:
        """bfloat16 unless float32 is asked for, or some worker would have to emulate it."""
        lacking = torch.tensor([float(not has_bfloat16(self.device))], device=self.device)
        return torch.float32 if self.sum(lacking) or precision == "float32" else torch.bfloat16

    def budget_bytes(self) -> int:
        """How much data one worker may keep on its device."""
        if self.memory_gb is not None:
            return int(self.memory_gb * 1e9)
        if self.device == "cpu":
            return min(_MOST_CPU_BYTES, _share_of_memory())
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return (torch.cuda.mem_get_info(self.device)[0] + cached) // 2

    def overflow_bytes(self) -> int:
        """How much more may wait on a GPU's host."""
        return 0 if self.device == "cpu" else _share_of_memory()


def _share_of_memory() -> int:
    import joblib  # unlike os, it heeds a container's quota

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # a container's limit, or "max"
        memory = min(memory, int(_MEMORY_LIMIT.read_text()))
    return int(0.4 * memory * min(1, torch.get_num_threads() / joblib.cpu_count()))


def require_finite(loss: float, remedy: str) -> float:
    if not abs(loss) < float("inf"):
        raise GenreRayError(f"the training loss became {loss}: {remedy}")
    return loss
