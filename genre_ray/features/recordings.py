"""What is kept of tracks in order to know their recordings again."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from genre_ray.features.sketches import BITS
from genre_ray.storage.weights import Tensors

_HASH_BYTES = 12


@dataclass(frozen=True)
class Recordings:
    audio: list[str]  # one hash a track, of its decoded samples
    files: list[str]  # and one of its location
    sketches: list[np.ndarray]  # one an excerpt
    owners: np.ndarray  # each sketch's track

    @classmethod
    def of(cls, tracks: pa.Table, sketches: Sequence[Sequence[np.ndarray]]) -> Self:
        """From rows of an index, and each one's sketches."""
        locations = (location.encode() for location in tracks["location"].to_pylist())
        return cls(
            tracks["audio_hash"].to_pylist(),
            [hashlib.sha256(location).digest()[:_HASH_BYTES].hex() for location in locations],
            [sketch for own in sketches for sketch in own],
            np.arange(len(tracks)).repeat([len(own) for own in sketches]),
        )

    def __len__(self) -> int:
        return len(self.audio)

    def take(self, positions: np.ndarray) -> Self:
        """Those tracks, in their present order."""
        positions = np.sort(positions)
        kept = np.flatnonzero(np.isin(self.owners, positions))
        audio, files = ([hashes[n] for n in positions] for hashes in (self.audio, self.files))
        owners = np.searchsorted(positions, self.owners[kept])
        return type(self)(audio, files, [self.sketches[n] for n in kept], owners)

    def tensors(self) -> Tensors:
        arrays = {
            "heard": _packed(self.audio),
            "heard.files": _packed(self.files),
            "heard.sketches": np.concatenate([np.empty((0, BITS // 8), np.uint8), *self.sketches]),
            "heard.lengths": np.array([len(sketch) for sketch in self.sketches], int),
            "heard.owners": self.owners,
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def taken_from(cls, tensors: Tensors) -> Self:
        """Removes its own. An encoder of format version 1 has only the hashes of the samples."""
        audio, files, bits, lengths, owners = (
            tensors.pop(f"heard{part}", torch.empty(0, dtype=torch.long)).numpy()
            for part in ("", ".files", ".sketches", ".lengths", ".owners")
        )
        sketches = np.split(bits, np.cumsum(lengths))[:-1]
        return cls(_unpacked(audio), _unpacked(files), sketches, owners)


def _packed(hashes: Iterable[str]) -> np.ndarray:
    return np.frombuffer(bytearray.fromhex("".join(hashes)), np.uint8).reshape(-1, _HASH_BYTES)


def _unpacked(rows: np.ndarray) -> list[str]:
    return [row.tobytes().hex() for row in rows]
