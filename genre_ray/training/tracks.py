"""The frames of many tracks, read a block at a time.

One track is an array of (excerpts, frames, width): its excerpts are equally long, and nothing may
treat the end of one as followed by the start of the next.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from genre_ray import storage
from genre_ray.features.layout import Layout
from genre_ray.storage.reading_ahead import MOST_AHEAD, read_ahead

if TYPE_CHECKING:
    from genre_ray.features.feature_set import FeatureSet

Source = np.ndarray | Callable[[], np.ndarray]

_TRACKS_PER_BLOCK = 32
_BYTES_AHEAD = 50_000_000


def as_excerpts(frames: np.ndarray) -> np.ndarray:
    """A track as it is, or (frames, width) as a track of one excerpt."""
    return np.asarray(frames, np.float32).reshape(-1, *np.shape(frames)[-2:])


@dataclass(frozen=True)
class TrackFrames:
    """Says where each track's frames lie, and so is cheap to send to a worker."""

    sources: Sequence[Source]  # each is, or loads, a (frames, width) block
    layout: Layout
    block: np.ndarray  # these four have one entry a track
    row: np.ndarray
    lengths: np.ndarray  # in frames, over all its excerpts
    excerpts: np.ndarray

    @classmethod
    def of_set(cls, features: FeatureSet, layout: Layout | None = None) -> Self:
        from genre_ray.features.shards import read_frames  # the rest needs no pyarrow

        tracks = features.tracks
        names, block = np.unique(tracks["shard"].to_numpy(), return_inverse=True)
        return cls(
            [partial(read_frames, storage.join(features.uri, name)) for name in names],
            layout or features.settings.chosen.layout,
            block,
            tracks["row"].to_numpy(),
            tracks["frames"].to_numpy(),
            tracks["starts"].combine_chunks().value_lengths().to_numpy(),
        )

    @classmethod
    def of_arrays(cls, tracks: Sequence[np.ndarray], layout: Layout) -> Self:
        excerpts = [as_excerpts(track) for track in tracks]
        rows = [track.reshape(-1, track.shape[-1]) for track in excerpts]
        lengths = np.array([len(track) for track in rows])
        block = np.arange(len(rows)) // _TRACKS_PER_BLOCK
        starts = np.cumsum(lengths) - lengths
        firsts = range(0, len(rows), _TRACKS_PER_BLOCK)
        sources = [np.concatenate(rows[first : first + _TRACKS_PER_BLOCK]) for first in firsts]
        row = starts - starts[block * _TRACKS_PER_BLOCK]
        return cls(sources, layout, block, row, lengths, np.array([len(e) for e in excerpts]))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def seconds(self) -> float:
        return float(self.lengths.sum() * self.layout.frame_seconds)

    def in_memory(self) -> TrackFrames:
        return self.of_arrays(self.mapped(np.copy), self.layout)

    def take(self, positions: np.ndarray) -> Self:
        names = ("block", "row", "lengths", "excerpts")
        return replace(self, **{name: getattr(self, name)[positions] for name in names})

    def alone(self, positions: np.ndarray) -> Self:
        """As `take`, for tracks of one block, but without the sources of all others."""
        own = self.take(positions)
        return replace(own, sources=[own.sources[own.block[0]]], block=0 * own.block)

    def blocks(self) -> list[np.ndarray]:
        """The positions of the tracks in each block that has any."""
        order = np.lexsort((self.row, self.block))
        return np.split(order, np.flatnonzero(np.diff(self.block[order])) + 1) if len(self) else []

    def load(self, blocks: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """The tracks at each entry's positions, which must lie in one block."""
        if not blocks or isinstance(self.sources[0], np.ndarray):
            return map(self._load, blocks)
        block_bytes = 4 * self.layout.width * int(self.lengths.mean()) * _TRACKS_PER_BLOCK
        return read_ahead(self._load, blocks, min(MOST_AHEAD, 1 + _BYTES_AHEAD // block_bytes))

    def _load(self, positions: np.ndarray) -> list[np.ndarray]:
        source = self.sources[self.block[positions[0]]]
        frames = source if isinstance(source, np.ndarray) else source()
        return [
            frames[self.row[i] :][: self.lengths[i]].reshape(self.excerpts[i], -1, frames.shape[1])
            for i in positions
        ]

    def each(self) -> Iterator[tuple[int, np.ndarray]]:
        """Every track and its position, in the order that reads each block once."""
        blocks = self.blocks()
        for positions, tracks in zip(blocks, self.load(blocks), strict=True):
            yield from zip(positions.tolist(), tracks, strict=True)

    def mapped[T](self, function: Callable[[np.ndarray], T]) -> list[T]:
        results = {position: function(track) for position, track in self.each()}
        return [results[position] for position in range(len(self))]
