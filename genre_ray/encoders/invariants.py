"""The directions in which tracks differ from each other, and a track's passages do not.

This is Fisher's discriminant with each track as a class of its own: the contrastive objective for
a linear map, which needs no descent. With B the scatter between tracks and W that within them, it
gives the leading subspace of (W + ridge)⁻¹ B, scaled so that W + ridge is white in it.
"""

from collections.abc import Iterable

import numpy as np
import torch

from genre_ray.training.workers import Workers

_RIDGE = 0.3  # of the mean variance within a track
_ITERATIONS = 10
_OUTLIER = 3.0  # standard deviations
_HALF_TRUSTED_TRACKS = 200


def stretch_of(emphasis: np.ndarray) -> torch.Tensor:
    """Factors, with a mean square of 1, that give each column its share of a squared distance."""
    return torch.from_numpy(emphasis / emphasis.mean()).sqrt()


def stretched(standardised: torch.Tensor, stretch: torch.Tensor) -> torch.Tensor:
    return standardised.clamp(-_OUTLIER, _OUTLIER) * stretch


def trust_in(tracks: int) -> float:
    """The share of their usual say that the invariants of so many tracks deserve."""
    return tracks / (tracks + _HALF_TRUSTED_TRACKS)


def invariants(
    blocks: Iterable[tuple[torch.Tensor, np.ndarray]], start: torch.Tensor, workers: Workers
) -> torch.Tensor:
    """A (units, width) map, whose outputs have a mean variance of 1.

    A block is centred (rows, width) and each row's track, which no other block has. `start` is
    random, and leaves the outputs turned at random, so that all vary alike.
    """
    between, within = _scatters(blocks, start.shape[1], workers)
    total = between + within
    within.diagonal().add_(_RIDGE * within.diagonal().mean() + 1e-6)
    root, basis = torch.linalg.cholesky(within), start.T
    for _ in range(_ITERATIONS):
        spread = between @ torch.linalg.solve_triangular(root.T, basis, upper=True)
        basis = _nearest_orthonormal(
            basis + torch.linalg.solve_triangular(root, spread, upper=False)
        )
    found = torch.linalg.solve_triangular(root.T, basis, upper=True).T
    return workers.broadcast(
        found.contiguous() / ((found @ total * found).sum(1).mean().sqrt() + 1e-6)
    )


def _scatters(
    blocks: Iterable[tuple[torch.Tensor, np.ndarray]], width: int, workers: Workers
) -> tuple[torch.Tensor, torch.Tensor]:
    """Means over the rows of all workers."""
    sums = torch.zeros(2, width, width, device=workers.device)
    count = torch.zeros(1, dtype=torch.float64, device=workers.device)
    for rows, tracks in blocks:
        members = torch.from_numpy(np.unique(tracks)[:, None] == tracks).to(rows.device).float()
        sizes = members.sum(1, keepdim=True)
        means = members @ rows / sizes
        deviations = rows - members.T @ means
        sums[0].addmm_(means.T, sizes * means)
        sums[1].addmm_(deviations.T, deviations)
        count += len(rows)
    between, within = workers.sum(sums).div_(workers.sum(count))
    return between, within


def _nearest_orthonormal(basis: torch.Tensor) -> torch.Tensor:
    """Unlike eigenvectors, it changes smoothly, so rounding cannot flip or swap its columns."""
    left, _, right = torch.linalg.svd(basis, full_matrices=False)
    return left @ right
