"""Kernel ridge regression on landmarks, in time linear in the rows, over any number of workers.

This is the subset-of-regressors approximation (Rasmussen and Williams, "Gaussian Processes for
Machine Learning", 2006, section 8.3.1). With k(x) the kernel between x and the m landmarks, and K
that among them, it finds the W and b that minimise

    Σᵢ wᵢ ‖k(xᵢ) W + b − yᵢ‖² + λ tr(Wᵀ K W),   with yᵢ +1 for a class of row i, and otherwise −1.

That needs only sums over rows. They are kept apart for five parts of the tracks, so that each part
can be scored by the others, which calibrates the result.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.task import Calibration, Task
from genre_ray.training.examples import Examples
from genre_ray.training.layers import Arrays, Scaler

_GAMMA = 0.5  # of exp(−γ d²), where the mean d² between tracks is 2
_LAMBDA = 0.3
_OUTLIER = 3.0  # standard deviations
_PARTS = 5
_CALIBRATION_ROWS = 10_000
_ROWS_AT_ONCE = 2048
_STRIP = 256


class KernelRidge(nn.Module):
    """`emphasis` is each standardised column's share of the squared distance."""

    def __init__(self, emphasis: torch.Tensor) -> None:
        super().__init__()
        self.scaler, self.machine, self.calibration = Scaler(len(emphasis)), Arrays(), Calibration()
        self.stretch = nn.Buffer((_GAMMA * emphasis / emphasis.sum()).sqrt())

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        """(rows, width) -> (rows, classes) scores, for `calibration`."""
        return self._similarities(self.points(vectors)) @ self.machine["weights"]

    def fit(
        self,
        examples: Examples,
        data: TrainingSet,
        task: Task,
        *,
        landmarks: int,
        class_weights: torch.Tensor,
        seed: int,
    ) -> tuple[np.ndarray, torch.Tensor]:
        """Gives some tracks' positions, and their logits by a machine that was trained on others.

        A row of `examples` holds several vectors of one excerpt: itself, then its variants.
        """
        workers, width, random = data.workers, len(self.stretch), np.random.default_rng(seed)
        device, members = workers.device, task.membership(data.targets)
        self.to(device).scaler.fit((chunk[:, :width] for chunk in examples.chunks()), workers)
        # An artist's tenth track says less than the first, and a track's tenth excerpt too.
        shares = (np.bincount(data.groups)[data.groups] * data.tracks.excerpts) ** -0.5
        shares *= members @ class_weights.numpy() / members.sum(1).clip(min=1) + ~members.any(1)
        shares /= shares.mean()
        self._choose_landmarks(examples, data, random.random(len(shares)) / shares, landmarks)

        part = np.unique(data.groups, return_inverse=True)[1] % _PARTS
        size = len(self.machine["landmarks"]) + 1
        sums = torch.zeros(
            _PARTS, size, size + members.shape[1], dtype=torch.float64, device=device
        )
        for vectors, tracks in _batches(examples, width):
            signs = torch.from_numpy(2.0 * members[tracks] - 1).to(device)
            rows = self._similarities(self.points(vectors)).double()
            rows = torch.cat([rows, signs[:, None].expand(-1, rows.shape[1], -1)], 2)
            rows *= torch.from_numpy(shares[tracks] ** 0.5).to(device)[:, None, None]
            rows[:, 1:] /= (rows.shape[1] - 1) ** 0.5  # all variants weigh as much as the excerpt
            for number in range(_PARTS):
                own = rows[torch.from_numpy(part[tracks] == number).to(device)].flatten(0, 1)
                _add_upper_products(sums[number], own)
        total = workers.sum(sums).sum(0)
        penalty = _LAMBDA * self._similarities(self.machine["landmarks"])[:, :-1]
        total[:-1, : size - 1] += penalty
        total.diagonal().add_(1e-6 * _LAMBDA + 1e-12 * total.diagonal().max())  # for rounding
        self.machine.keep(weights=_solved_without(total, total.new_zeros(1, 1, 1))[0])
        inner = _solved_without(total, sums)

        scored = np.sort(random.permutation(len(members))[:_CALIBRATION_ROWS])
        scores = torch.zeros(len(scored), members.shape[1], device=device)
        for vectors, tracks in _batches(examples, width):
            tracks = tracks[is_scored := np.isin(tracks, scored)]
            each = self._similarities(self.points(vectors[is_scored.tolist(), 0])) @ inner
            counts = torch.from_numpy(data.tracks.excerpts[tracks]).to(device)[:, None]
            places = torch.from_numpy(np.searchsorted(scored, tracks)).to(device)
            scores.index_add_(0, places, each[part[tracks], np.arange(len(tracks))] / counts)
        # A class that the other parts lack says nothing of how far scores can be trusted.
        known = np.stack([members[part != number].any(0) for number in range(_PARTS)])
        is_fair = (known[part[scored]] & members[scored]).any(1)
        scores, targets = workers.sum(scores).cpu()[is_fair], data.targets[scored][is_fair]
        self.cpu().calibration = task.calibrate(scores, targets, class_weights, among=data.targets)
        return scored[is_fair], self.calibration(scores)

    def _choose_landmarks(
        self, examples: Examples, data: TrainingSet, keys: np.ndarray, count: int
    ) -> None:
        """The tracks with the lowest `keys`; and their variants, the sooner the fewer tracks."""
        width, device = len(self.stretch), data.workers.device
        variants = examples.width // width
        turns = np.add.outer(np.arange(len(keys)), np.arange(variants)) % max(1, variants - 1)
        delays = np.where(np.arange(variants) == 0, 1, 2 * (1 + turns))
        chosen = np.argsort((keys[:, None] * delays).ravel(), kind="stable")[:count]
        slots = np.full((len(keys), variants), -1)
        slots.ravel()[chosen] = np.arange(len(chosen))
        found = torch.zeros(len(chosen), width, device=device)
        for vectors, tracks in _batches(examples, width):
            row, variant = np.nonzero(slots[tracks] >= 0)
            counts = torch.from_numpy(data.tracks.excerpts[tracks[row]]).to(device)[:, None]
            places = torch.from_numpy(slots[tracks[row], variant]).to(device)
            found.index_add_(0, places, self.points(vectors[row, variant]) / counts)
        self.machine.keep(landmarks=data.workers.sum(found), lengths=found.square().sum(1))

    def points(self, vectors: torch.Tensor) -> torch.Tensor:
        return self.scaler(vectors).clamp_(-_OUTLIER, _OUTLIER).mul_(self.stretch)

    def _similarities(self, points: torch.Tensor) -> torch.Tensor:
        """(..., width) -> (..., landmarks + 1): the kernel, and a 1 for the bias."""
        products = (points @ self.machine["landmarks"].T).mul_(2).sub_(self.machine["lengths"])
        kernel = products.sub_(points.square().sum(-1, keepdim=True)).exp_()
        return nn.functional.pad(kernel, (0, 1), value=1)


def _batches(examples: Examples, width: int) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
    """This worker's (excerpts, variants, width) vectors and their tracks, many at a time."""
    held: list[tuple[torch.Tensor, np.ndarray]] = []
    chunks = examples.chunks_and_tracks()
    while True:
        if chunk := next(chunks, None):
            held.append(chunk)
        if held and (not chunk or sum(v.numel() for v, _ in held) >= _ROWS_AT_ONCE * width):
            values, tracks = zip(*held, strict=True)
            yield torch.cat(values).unflatten(1, (-1, width)), np.concatenate(tracks)
            held.clear()
        if not chunk:
            return


def _add_upper_products(sums: torch.Tensor, rows: torch.Tensor) -> None:
    """Add rowsᵀ rows to `sums`, but little under the diagonal, where it would only be mirrored."""
    for start in range(0, len(sums), _STRIP):
        strip = sums[start : start + _STRIP, start:]
        strip.addmm_(rows[:, start : start + len(strip)].T, rows[:, start:])


def _solved_without(total: torch.Tensor, parts: torch.Tensor) -> torch.Tensor:
    """For each part, W of A W = B, from `total` − part = [A | B] with the upper triangle of A."""
    size, found = len(total), []
    # In LAPACK's layout, and reused: copies of this size cost more than the factoring.
    lower, failed = total.new_empty(size, size).T, total.new_empty((), dtype=torch.int32)
    for part in parts.expand(-1, *total.shape):
        torch.sub(total[:, :size], part[:, :size], out=lower.T)
        torch.linalg.cholesky_ex(lower, out=(lower, failed))
        wanted = total[:, size:] - part[:, size:]
        if failed:  # equal landmarks, and float32's rounding in K
            upper = (total - part)[:, :size].triu()
            found.append(torch.linalg.solve(upper + upper.triu(1).T, wanted))
        else:
            halfway = torch.linalg.solve_triangular(lower, wanted, upper=False)
            found.append(torch.linalg.solve_triangular(lower.T, halfway, upper=True))
    return torch.stack(found).float()
