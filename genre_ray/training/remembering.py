"""Rows that are costly to make, kept in this process for the next fold."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass
from threading import Lock

import numpy as np

from genre_ray.features.layout import Layout
from genre_ray.training.examples import View

_MOST_BYTES = 1 << 29


class _Memory:
    """The oldest rows make room for new ones."""

    def __init__(self) -> None:
        self.rows: OrderedDict[object, np.ndarray] = OrderedDict()
        self._bytes, self._lock = 0, Lock()

    def keep(self, key: object, rows: np.ndarray) -> None:
        with self._lock:
            self._bytes += 0 if key in self.rows else rows.nbytes
            self.rows[key] = rows
            while self._bytes > _MOST_BYTES:
                self._bytes -= self.rows.popitem(last=False)[1].nbytes


_MEMORY = _Memory()


@dataclass(frozen=True)
class Remembered:
    """`view`, which must be hashable, and equal to another only if it gives the same rows."""

    view: View

    def __call__(self, track: np.ndarray) -> np.ndarray:
        key = (self.view, track.shape, hashlib.sha256(track.tobytes()).digest())
        if (rows := _MEMORY.rows.get(key)) is None:
            _MEMORY.keep(key, rows := self.view(track))
        return rows

    def count(self, frames: np.ndarray) -> np.ndarray:
        return self.view.count(frames)

    def width(self, layout: Layout) -> int:
        return self.view.width(layout)
