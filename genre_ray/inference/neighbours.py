"""The nearest of many vectors, by the cosine about their mean. The search is exact."""

import numpy as np

_SCANNED_VALUES = 1 << 23  # up to so many, all are simply compared
_DIRECTIONS = 128
_SAMPLE_ROWS = 4000
_FIRST_TRIED = 256
_ROUNDING = 1e-4


class Neighbours:
    """With h a unit vector's part along the main directions and t the rest,

        x·q ≤ h(x)·h(q) + ‖t(x)‖ ‖t(q)‖.

    That bound is cheap, and only rows whose bound reaches the best found so far are read whole.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        self._centre = vectors.mean(0, np.float64).astype(np.float32) * (len(vectors) > 2)
        self._units = self.unit(vectors)
        self._directions = None
        if vectors.size > _SCANNED_VALUES and vectors.shape[1] > 2 * _DIRECTIONS:
            sample = self._units[:: -(-len(vectors) // _SAMPLE_ROWS)]
            main = np.random.default_rng(0).standard_normal((len(sample), _DIRECTIONS), np.float32)
            for _ in range(3):
                self._directions = np.linalg.qr(sample.T @ main)[0]
                main = sample @ self._directions
            self._summaries = self._summary(self._units)

    def __getitem__(self, position: int) -> np.ndarray:
        return self._units[position]

    @property
    def width(self) -> int:
        return self._units.shape[1]

    def unit(self, vectors: np.ndarray) -> np.ndarray:
        """(..., width) -> the same, centred and of length 1."""
        centred = np.subtract(vectors, self._centre, dtype=np.float32)
        centred /= np.sqrt(np.einsum("...i,...i", centred, centred))[..., None].clip(min=1e-30)
        return centred

    def nearest(self, unit: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions and their cosines, from the nearest down."""
        rows = self._candidates(unit, count)
        cosines = self._units @ unit if rows is None else self._units[rows] @ unit
        best = np.sort(_largest(cosines, count))
        best = best[np.argsort(-cosines[best], kind="stable")]
        return best if rows is None else rows[best], cosines[best].clip(-1, 1)

    def _candidates(self, unit: np.ndarray, count: int) -> np.ndarray | None:
        """None where reading all would be as quick."""
        if self._directions is None:
            return None
        own = self._summary(unit[None])[0]
        bounds = self._summaries @ own
        likely = _largest(bounds - self._summaries[:, -1] * own[-1], _FIRST_TRIED + count)
        to_beat = np.sort(self._units[likely] @ unit)[-count:][0]
        rows = np.flatnonzero(bounds >= to_beat - _ROUNDING)
        return rows if 4 * len(rows) < len(bounds) else None

    def _summary(self, units: np.ndarray) -> np.ndarray:
        """(rows, directions + 1): h, and then ‖t‖."""
        heads = units @ self._directions
        tails = np.sqrt((1 + _ROUNDING - np.einsum("ij,ij->i", heads, heads)).clip(min=0))
        return np.hstack([heads, tails[:, None]])


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(-values, min(count, len(values)) - 1)[:count]
