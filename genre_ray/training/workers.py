"""The workers that train one model together. A loop written for several also runs alone."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import torch

from genre_ray.errors import GenreRayError
from genre_ray.precision import has_bfloat16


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
        """How much data one worker may keep loaded."""
        if self.memory_gb is not None:
            return int(self.memory_gb * 1e9)
        if self.device != "cpu":
            return torch.cuda.mem_get_info(self.device)[0] // 2
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        share = torch.get_num_threads() / (os.cpu_count() or 1)
        return int(min(4e9, 0.4 * memory * share))


def require_finite(loss: float, remedy: str) -> float:
    if not abs(loss) < float("inf"):
        raise GenreRayError(f"the training loss became {loss}: {remedy}")
    return loss
