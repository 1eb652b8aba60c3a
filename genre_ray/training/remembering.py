"""Rows that are costly to make, kept in this process for the next fold."""

import hashlib
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np

from genre_ray.features.layout import Layout
from genre_ray.training.examples import View
from genre_ray.training.workers import Workers

_STALE_SECONDS = 900


class _Memory:
    """When it is full, only stale rows make room.

    Folds read tracks in turn, so dropping the oldest would drop every row before its next use.
    """

    def __init__(self) -> None:
        self._rows: OrderedDict[object, tuple[np.ndarray, float]] = OrderedDict()  # by last use
        self._bytes, self._lock = 0, Lock()

    @cached_property
    def most_bytes(self) -> int:
        return Workers().budget_bytes() // 2

    def get(self, key: object) -> np.ndarray | None:
        with self._lock:
            if key not in self._rows:
                return None
            rows, _ = self._rows.pop(key)
            self._rows[key] = rows, time.monotonic()
            return rows

    def offer(self, key: object, rows: np.ndarray) -> None:
        with self._lock:
            now = time.monotonic()
            while self._bytes + rows.nbytes > self.most_bytes:
                if not self._rows or now - next(iter(self._rows.values()))[1] < _STALE_SECONDS:
                    return
                self._bytes -= self._rows.popitem(last=False)[1][0].nbytes
            self._bytes += 0 if key in self._rows else rows.nbytes
            self._rows[key] = rows, now


_MEMORY = _Memory()


@dataclass(frozen=True)
class Remembered:
    """`view`, which must be hashable, and equal to another only if it gives the same rows."""

    view: View

    def __call__(self, track: np.ndarray) -> np.ndarray:
        key = (self.view, track.shape, hashlib.sha256(track.tobytes()).digest())
        if (rows := _MEMORY.get(key)) is None:
            _MEMORY.offer(key, rows := self.view(track))
        return rows

    def count(self, frames: np.ndarray) -> np.ndarray:
        return self.view.count(frames)

    def width(self, layout: Layout) -> int:
        return self.view.width(layout)
