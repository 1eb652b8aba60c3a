"""What a network trains on: examples made from frames, kept on the device as far as they fit.

Blocks are dealt out to the workers. Batches are drawn over all blocks from one seed and each
worker takes the rows that it holds, so the number of workers changes no batch.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch

from genre_ray.features.layout import Layout
from genre_ray.memory import reuse_freed_arrays
from genre_ray.storage.reading_ahead import read_ahead
from genre_ray.training.layers import keep_all
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers

_WINDOW_VALUES = 1 << 26  # rows are shuffled within random sets of blocks of about this size
_CPU_CHUNK_ROWS = 4096


class View(Protocol):
    """How a track's (excerpts, frames, width) become (rows, width), excerpt by excerpt."""

    def __call__(self, track: np.ndarray) -> np.ndarray: ...
    def width(self, layout: Layout) -> int: ...
    def count(self, frames: np.ndarray) -> np.ndarray:
        """The rows that excerpts of these lengths give."""


@dataclass(frozen=True)
class Neighbours:
    """One row a frame: it and its neighbours side by side, repeated at an excerpt's ends."""

    context: int = 1

    def __call__(self, track: np.ndarray) -> np.ndarray:
        rows = track if self.context == 1 else self.at(track, np.arange(track.shape[1]))
        return rows.reshape(-1, rows.shape[-1])

    def at(self, track: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """(excerpts, centers, context * width)."""
        around = centers[:, None] + np.arange(self.context) - self.context // 2
        return track[:, around.clip(0, track.shape[1] - 1)].reshape(len(track), len(centers), -1)

    def count(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def width(self, layout: Layout) -> int:
        return self.context * layout.width


class Batch(NamedTuple):
    """This worker's part of a batch. It may be empty."""

    values: torch.Tensor  # (examples, width), or (examples, crop, width)
    track: torch.Tensor  # (examples,) positions among the tracks
    excerpt: torch.Tensor  # (examples,) within the track
    size: int  # over all workers
    places: torch.Tensor | slice  # of these examples in the whole batch
    generator: torch.Generator

    def uniform(self, *shape: int) -> torch.Tensor:
        """Noise for each example that does not depend on which worker holds it."""
        noise = torch.rand(self.size, *shape, generator=self.generator, device=self.values.device)
        return noise[self.places]

    def gathered(self, own: torch.Tensor, workers: Workers) -> torch.Tensor:
        """The whole batch's values, from this worker's. Only those carry a gradient."""
        whole = own.new_zeros(self.size, *own.shape[1:])
        whole[self.places] = own.detach()
        workers.sum(whole)[self.places] = own
        return whole


class Examples:
    """An example is a row of `view` or, with `crop`, that many consecutive rows of one excerpt.

    Crops are drawn afresh each epoch, as many as would tile the excerpt. A shorter excerpt gives
    one, with its last row repeated. With `scattered`, a crop's rows are evenly spaced from a random
    start and by a random step, and go round the excerpt's end.
    """

    def __init__(
        self,
        tracks: TrackFrames,
        view: View,
        workers: Workers,
        *,
        crop: int = 0,
        scattered: bool = False,
        prepare: Callable[[torch.Tensor], torch.Tensor] = keep_all,
        memory_share: float = 1,
    ) -> None:
        reuse_freed_arrays()
        self._tracks, self._view, self._prepare = tracks, view, prepare
        self.crop, self._is_scattered = crop, scattered
        self._blocks = tracks.blocks()
        self._excerpt_rows = view.count(tracks.lengths // tracks.excerpts)  # one entry a track
        self._track_rows = self._excerpt_rows * tracks.excerpts
        self._block_rows = np.array([self._track_rows[block].sum() for block in self._blocks])
        self._own = range(workers.rank, len(self._blocks), workers.size)
        self._resident: dict[int, torch.Tensor] = {}
        self._window: torch.Tensor | None = None
        self.workers = workers
        self.count = int(self._examples_in(self._excerpt_rows) @ tracks.excerpts)
        self.width = view.width(tracks.layout)
        self.spare_bytes = int(memory_share * workers.budget_bytes())
        self._overflow_bytes = int(memory_share * workers.overflow_bytes())

    def chunks(self) -> Iterator[torch.Tensor]:
        return (values for values, _ in self.chunks_and_tracks())

    def chunks_and_tracks(self) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        """This worker's rows, in pieces that suit the device: the CPU's cache, or a GPU's size."""
        together = 1 if self.workers.device == "cpu" else 16
        rows = together * _CPU_CHUNK_ROWS
        for group in itertools.batched(self.blocks(), together, strict=False):
            parts, owners = zip(*group, strict=True)
            values, tracks = torch.cat(parts) if parts[1:] else parts[0], np.concatenate(owners)
            for start in range(0, len(values), rows):
                yield values[start : start + rows], tracks[start : start + rows]

    def blocks(self) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        """This worker's rows and their tracks, in pieces that part no track."""
        for number, values in zip(self._own, self._values(self._own), strict=True):
            yield values, self._blocks[number].repeat(self._track_rows[self._blocks[number]])

    def windows(self, seed: int, epoch: int) -> list[np.ndarray]:
        """One epoch's blocks, dealt at random into sets of about equal size."""
        order = np.random.default_rng([seed, epoch]).permutation(len(self._blocks))
        values = int(self._block_rows.sum()) * self.width
        return np.array_split(order, min(len(order), -(-values // _WINDOW_VALUES)))

    def batches(self, window: np.ndarray, size: int, seed: list[int]) -> Iterator[Batch]:
        device, workers = self.workers.device, self.workers.size
        random = np.random.default_rng(seed)
        generator = torch.Generator(device).manual_seed(int(random.integers(2**63)))
        rows, track, excerpt = self._drawn(window, random)
        is_own = np.repeat(window % workers == self.workers.rank, self._block_rows[window])
        order = random.permutation(len(rows))
        held = np.flatnonzero(is_own[rows[order, 0]])
        # Even batches: a last one of a few rows would take a full step on very little.
        edges = np.linspace(0, len(order), max(1, round(len(order) / size)) + 1).round().astype(int)
        bounds, own = np.searchsorted(held, edges).tolist(), order[held]
        picks, tracks, excerpts, places = (
            torch.from_numpy(array).to(device)
            for array in ((np.cumsum(is_own) - 1)[rows[own]], track[own], excerpt[own], held)
        )
        values = self._joined([number for number in window.tolist() if number in self._own])
        for step, whole in enumerate(np.diff(edges).tolist()):
            part = slice(bounds[step], bounds[step + 1])
            where = slice(None) if workers == 1 else places[part] - int(edges[step])
            chosen = values.index_select(0, picks[part].flatten())
            chosen = chosen.unflatten(0, picks[part].shape) if self.crop else chosen
            yield Batch(chosen, tracks[part], excerpts[part], whole, where, generator)

    def _examples_in(self, rows: np.ndarray) -> np.ndarray:
        return np.maximum(1, rows // (self.crop or 1))

    def _drawn(self, window: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Each example's rows in the window, as (examples, crop or 1), its track and excerpt."""
        members = np.concatenate([self._blocks[number] for number in window])
        track = members.repeat(self._tracks.excerpts[members])  # one entry an excerpt
        excerpt = np.concatenate([np.arange(count) for count in self._tracks.excerpts[members]])
        lengths = self._excerpt_rows[track]
        owner = np.arange(len(track)).repeat(self._examples_in(lengths))
        rows = np.arange(len(owner))[:, None]
        ends, lengths = np.cumsum(lengths)[owner], lengths[owner]
        if self._is_scattered:
            starts, steps = random.integers(lengths), random.integers(1, lengths.clip(min=2))
            offsets = (starts + np.outer(np.arange(self.crop), steps)) % lengths
            rows = (ends - lengths + offsets).T
        elif self.crop:
            starts = ends - lengths + random.integers(np.maximum(1, lengths - self.crop + 1))
            rows = np.minimum(starts[:, None] + np.arange(self.crop), ends[:, None] - 1)
        return rows, track[owner], excerpt[owner]

    def _joined(self, numbers: list[int]) -> torch.Tensor:
        """Blocks in one tensor, whose memory is reused: fresh pages cost more than the copy."""
        rows = int(self._block_rows[numbers].sum())
        if self._window is None or len(self._window) < rows:
            none = self._prepare(torch.empty(0, self.width, device=self.workers.device))
            self._window = none.new_empty(rows + rows // 8, none.shape[1])
        start = 0
        for block in self._values(numbers):
            self._window[start : start + len(block)] = block
            start += len(block)
        return self._window[:rows]

    def _values(self, numbers: Sequence[int]) -> Iterator[torch.Tensor]:
        resident = self._resident.copy()  # which another pass could add to meanwhile
        loading = self._tracks.load([self._blocks[n] for n in numbers if n not in resident])
        for number in numbers:
            values = resident[number] if number in resident else self._made(number, next(loading))
            yield values.to(self.workers.device)

    def _made(self, number: int, tracks: list[np.ndarray]) -> torch.Tensor:
        threads = 1 if isinstance(self._view, Neighbours) else torch.get_num_threads()
        each = read_ahead(self._view, tracks, threads) if threads > 1 else map(self._view, tracks)
        values = self._prepare(torch.from_numpy(np.concatenate([*each])).to(self.workers.device))
        if values.nbytes <= self.spare_bytes:
            self._resident[number] = values
            self.spare_bytes -= values.nbytes
        elif values.nbytes <= self._overflow_bytes:
            self._resident[number] = values.cpu()
            self._overflow_bytes -= values.nbytes
        return values


def row_count(tracks: TrackFrames, view: View) -> int:
    return int(view.count(tracks.lengths // tracks.excerpts) @ tracks.excerpts)
