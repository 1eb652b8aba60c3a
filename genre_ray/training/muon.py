"""Muon (Jordan et al., 2024): momentum that is made orthogonal before each step.

torch's own works in bfloat16 whatever the hardware, which many CPUs emulate very slowly.
"""

from typing import Any

import torch

_MOMENTUM = 0.9
_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # odd powers of a matrix, which pull its spectrum to 1
_ITERATIONS = 4
_BLOCK_ROWS = 128  # that are made orthogonal together; more learn no better, at a higher cost


class Muon(torch.optim.AdamW):
    """Groups with `orthogonal=True` hold matrices and take Muon's steps. Others take AdamW's."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, fused=True)
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"] if group.get("orthogonal") else ():
                if not (state := self.state[matrix]):
                    state.update(step=matrix.new_zeros(()), momentum=torch.zeros_like(matrix))
                ahead = matrix.grad.lerp_(
                    state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM
                )
                rate = group["lr"] * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                rows = len(matrix) if len(matrix) % _BLOCK_ROWS else _BLOCK_ROWS
                blocks = ahead.to(self._dtype).unflatten(0, (-1, rows))
                matrix.sub_(orthogonalised(blocks).flatten(0, 1), alpha=rate)
                matrix.grad = None
        super().step()


def orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """Each of a batch with its singular vectors, and all but its least singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    first, third, fifth = _POLYNOMIAL
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        powers = gram.baddbmm(gram, gram, beta=third, alpha=fifth)
        matrices = matrices.baddbmm(powers, matrices, beta=first)
    return matrices
