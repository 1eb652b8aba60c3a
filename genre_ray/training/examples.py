"""What a network trains on: examples made from frames, kept on the device as far as they fit.

Blocks are dealt out to the workers. Batches are drawn over all blocks from one seed and each
worker takes the rows that it holds, so the number of workers changes no batch.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch

from genre_ray.memory import reuse_freed_arrays
from genre_ray.models.frames import TrackFrames
from genre_ray.models.team import Team

_WINDOW_VALUES = 1 << 26  # rows are shuffled within random sets of blocks of about this size
_CPU_CHUNK_ROWS = 4096


class View(Protocol):
    """How one track's (frames, width) become (examples, features)."""

    def __call__(self, frames: np.ndarray) -> np.ndarray: ...
    def count(self, frames: np.ndarray) -> np.ndarray: ...
    def width(self, frame_width: int) -> int: ...


@dataclass(frozen=True)
class Neighbours:
    """One example a frame: it and its neighbours side by side, repeated at the ends."""

    context: int = 1

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return frames if self.context == 1 else self.at(frames, np.arange(len(frames)))

    def at(self, frames: np.ndarray, centers: np.ndarray) -> np.ndarray:
        around = centers[:, None] + np.arange(self.context) - self.context // 2
        return frames[around.clip(0, len(frames) - 1)].reshape(len(centers), -1)

    def count(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def width(self, frame_width: int) -> int:
        return self.context * frame_width


class Scaler(NamedTuple):
    mean: torch.Tensor
    scale: torch.Tensor

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.mean).div_(self.scale)

    def to(self, device: str) -> "Scaler":
        return Scaler(self.mean.to(device), self.scale.to(device))

    @classmethod
    def fit(
        cls, chunks: Iterator[torch.Tensor], width: int, team: Team = Team(), *, constant: float = 1
    ) -> "Scaler":
        """Mean and deviation over all workers' rows. A constant column's scale is `constant`."""
        sums = torch.zeros(3, width, dtype=torch.float64, device=team.device)
        for chunk in (chunk.float() for chunk in chunks):
            mean = chunk.mean(0)
            sums[0] += len(chunk)
            sums[1] += len(chunk) * mean.double()
            sums[2] += len(chunk) * mean.double() ** 2 + (chunk - mean).square_().sum(0)
        count, first, second = team.total(sums)
        mean = first / count
        scale = (second / count - mean**2).clamp(min=0).sqrt()
        return cls(
            mean.float(), torch.where(scale > 1e-5 * mean.abs() + 1e-12, scale, constant).float()
        )


class Batch(NamedTuple):
    """This worker's part of a batch. It may be empty."""

    values: torch.Tensor
    labels: torch.Tensor
    size: int  # over all workers
    places: torch.Tensor | slice  # of these rows in the whole batch
    generator: torch.Generator

    def uniform(self, *shape: int) -> torch.Tensor:
        """Noise for each row that does not depend on which worker holds it."""
        noise = torch.rand(self.size, *shape, generator=self.generator, device=self.values.device)
        return noise[self.places]


class Examples:
    def __init__(
        self,
        tracks: TrackFrames,
        view: View,
        team: Team,
        *,
        prepare: Callable[[torch.Tensor], torch.Tensor] = lambda values: values,
        budget_bytes: int | None = None,
    ) -> None:
        reuse_freed_arrays()
        self._tracks, self._view, self._team, self._prepare = tracks, view, team, prepare
        self._blocks = tracks.blocks()
        counts = view.count(tracks.lengths)
        self._labels = [np.repeat(tracks.labels[block], counts[block]) for block in self._blocks]
        self._own = range(team.rank, len(self._blocks), team.size)
        self._resident: dict[int, torch.Tensor] = {}
        self._window: torch.Tensor | None = None
        self.count = int(counts.sum())
        self.width = view.width(tracks.width)
        self.spare_bytes = team.budget_bytes() if budget_bytes is None else budget_bytes

    def chunks(self) -> Iterator[torch.Tensor]:
        return (values for values, _ in self.labelled_chunks())

    def labelled_chunks(self) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        """This worker's rows, in pieces that suit the device: the CPU's cache, or a GPU's size."""
        on_cpu = self._team.device == "cpu"
        together = 1 if on_cpu else 16
        blocks = self._values(self._own)
        for first in range(0, len(self._own), together):
            group = self._own[first : first + together]
            values = next(blocks) if on_cpu else torch.cat([next(blocks) for _ in group])
            labels = np.concatenate([self._labels[number] for number in group])
            rows = _CPU_CHUNK_ROWS if on_cpu else 16 * _CPU_CHUNK_ROWS
            for start in range(0, len(values), rows):
                yield values[start : start + rows], labels[start : start + rows]

    def windows(self, seed: int, epoch: int) -> list[np.ndarray]:
        """One epoch's blocks, dealt at random into sets of about equal size."""
        order = np.random.default_rng([seed, epoch]).permutation(len(self._blocks))
        return np.array_split(order, min(len(order), -(-self.count * self.width // _WINDOW_VALUES)))

    def batches(self, window: np.ndarray, size: int, seed: list[int]) -> Iterator[Batch]:
        device = self._team.device
        random = np.random.default_rng(seed)
        generator = torch.Generator(device).manual_seed(int(random.integers(2**63)))
        is_own = np.repeat(
            window % self._team.size == self._team.rank, [len(self._labels[b]) for b in window]
        )
        order = random.permutation(len(is_own))
        held = np.flatnonzero(is_own[order])
        # Even batches: a last one of a few rows would take a full step on very little.
        edges = np.linspace(0, len(order), max(1, round(len(order) / size)) + 1).round().astype(int)
        bounds = np.searchsorted(held, edges).tolist()
        rows, labels, places = (
            torch.from_numpy(array).to(device)
            for array in (
                (np.cumsum(is_own) - 1)[order[held]],
                np.concatenate([self._labels[number] for number in window])[order[held]],
                held,
            )
        )
        values = self._joined([number for number in window.tolist() if number in self._own])
        for step, whole in enumerate(np.diff(edges).tolist()):
            part = slice(bounds[step], bounds[step + 1])
            where = slice(None) if self._team.size == 1 else places[part] - int(edges[step])
            yield Batch(values.index_select(0, rows[part]), labels[part], whole, where, generator)

    def _joined(self, numbers: list[int]) -> torch.Tensor:
        """Blocks in one tensor, whose memory is reused: fresh pages cost more than the copy."""
        rows = sum(len(self._labels[number]) for number in numbers)
        if self._window is None or len(self._window) < rows:
            none = self._prepare(torch.empty(0, self.width, device=self._team.device))
            self._window = none.new_empty(rows + rows // 8, none.shape[1])
        start = 0
        for block in self._values(numbers):
            self._window[start : start + len(block)] = block
            start += len(block)
        return self._window[:rows]

    def _values(self, numbers: Sequence[int]) -> Iterator[torch.Tensor]:
        resident = self._resident.copy()  # which another pass could add to meanwhile
        loading = self._tracks.load([self._blocks[n] for n in numbers if n not in resident])
        return (resident[n] if n in resident else self._made(n, next(loading)) for n in numbers)

    def _made(self, number: int, tracks: list[np.ndarray]) -> torch.Tensor:
        made = np.concatenate([self._view(frames) for frames in tracks])
        values = self._prepare(torch.from_numpy(made).to(self._team.device))
        if values.nbytes <= self.spare_bytes:
            self._resident[number] = values
            self.spare_bytes -= values.nbytes
        return values
