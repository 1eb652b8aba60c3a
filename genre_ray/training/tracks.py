"""The frames of many tracks, read a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from genre_ray import storage
from genre_ray.storage.reading_ahead import MOST_AHEAD, read_ahead

if TYPE_CHECKING:
    from genre_ray.features.feature_set import FeatureSet

T = TypeVar("T")
Source = np.ndarray | Callable[[], np.ndarray]

_TRACKS_PER_BLOCK = 32
_BYTES_AHEAD = 50_000_000


@dataclass(frozen=True)
class TrackFrames:
    """Says where each track's frames lie, and so is cheap to send to a worker."""

    sources: Sequence[Source]  # each is, or loads, a (frames, width) block
    width: int
    block: np.ndarray  # these four have one entry a track
    row: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray

    @classmethod
    def of_set(cls, features: "FeatureSet") -> Self:
        from genre_ray.features.shards import read_frames  # the rest needs no pyarrow

        tracks = features.tracks
        names, block = np.unique(tracks["shard"].to_numpy(), return_inverse=True)
        sources = [partial(read_frames, storage.join(features.uri, name)) for name in names]
        row, lengths = tracks["row"].to_numpy(), tracks["frames"].to_numpy()
        return cls(sources, sources[0]().shape[1], block, row, lengths, np.zeros(len(row), int))

    @classmethod
    def of_arrays(cls, tracks: Sequence[np.ndarray]) -> Self:
        """From one (frames, width) array a track."""
        lengths = np.array([len(track) for track in tracks])
        block = np.arange(len(tracks)) // _TRACKS_PER_BLOCK
        starts = np.cumsum(lengths) - lengths
        sources = [
            np.concatenate(tracks[first : first + _TRACKS_PER_BLOCK], dtype=np.float32)
            for first in range(0, len(tracks), _TRACKS_PER_BLOCK)
        ]
        row = starts - starts[block * _TRACKS_PER_BLOCK]
        return cls(sources, tracks[0].shape[1], block, row, lengths, np.zeros(len(row), int))

    def __len__(self) -> int:
        return len(self.lengths)

    def in_memory(self) -> "TrackFrames":
        return self.of_arrays(self.mapped(np.copy)).labelled(self.labels)

    def labelled(self, labels: np.ndarray) -> Self:
        return replace(self, labels=labels)

    def take(self, positions: np.ndarray) -> Self:
        return replace(
            self,
            block=self.block[positions],
            row=self.row[positions],
            lengths=self.lengths[positions],
            labels=self.labels[positions],
        )

    def blocks(self) -> list[np.ndarray]:
        """The positions of the tracks in each block that has any."""
        order = np.lexsort((self.row, self.block))
        return np.split(order, np.flatnonzero(np.diff(self.block[order])) + 1) if len(self) else []

    def load(self, blocks: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """The frames of the tracks at each entry's positions, which must lie in one block."""
        if not blocks or isinstance(self.sources[0], np.ndarray):
            return map(self._load, blocks)
        block_bytes = 4 * self.width * int(self.lengths.mean()) * _TRACKS_PER_BLOCK
        return read_ahead(self._load, blocks, min(MOST_AHEAD, 1 + _BYTES_AHEAD // block_bytes))

    def _load(self, positions: np.ndarray) -> list[np.ndarray]:
        source = self.sources[self.block[positions[0]]]
        frames = source if isinstance(source, np.ndarray) else source()
        return [frames[self.row[i] : self.row[i] + self.lengths[i]] for i in positions]

    def each(self) -> Iterator[tuple[int, np.ndarray]]:
        """Every track's position and frames, in the order that reads each block once."""
        blocks = self.blocks()
        for positions, frames in zip(blocks, self.load(blocks), strict=True):
            yield from zip(positions.tolist(), frames, strict=True)

    def mapped(self, function: Callable[[np.ndarray], T]) -> list[T]:
        results = {position: function(frames) for position, frames in self.each()}
        return [results[position] for position in range(len(self))]
