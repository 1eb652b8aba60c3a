"""Which sketches are of one recording, in time and memory that grow as their total length does.

Every run of a few steps is sorted by some of its bits, in several orders (Charikar, "Similarity
Estimation Techniques from Rounding Algorithms", 2002). Neighbours that are alike propose two
sketches and a lag, and all that the two share at that lag decides.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from genre_ray.features.sketches import BITS

# These four are set from planted copies and the tail of unrelated pairs: benchmarks/copies.py.
MIN_SCORE = 8.5
_STYLE_CORRELATION = 0.25  # what a shared tempo, key or drum pattern gives for nothing
_SURE_CORRELATION = 0.9  # more proves no more: a few simple notes can be alike by chance
_FULL_VARIETY = 5

_RUN = (0, 4, 8, 12)  # the steps that are sorted together, counted from the first
_ORDERS = 16
_SAMPLED_STEPS = 16
_MAX_MISMATCH = 0.3  # the share of bits in which a proposal may differ
_MAX_REJECTIONS = 8  # two sketches that each failed this often are not compared, to bound the time
_CHUNK = 1 << 16


class Likeness(NamedTuple):
    correlation: float
    score: float  # MIN_SCORE or more for copies


def find_copies(
    sketches: Sequence[np.ndarray], others: Sequence[np.ndarray] | None = None
) -> np.ndarray:
    """Sorted (n, 2) positions of copies: i < j in `sketches`, or i in it and j in `others`.

    A pair that the rest already connect is left out, so k copies of a recording make k - 1 pairs.
    Every sketch that has a copy is in some pair. Copies must share at least 3 s of sound.
    """
    everything = [*sketches, *(() if others is None else others)]
    steps = _Steps(everything)
    sets = _Sets(len(everything))
    boundary = None if others is None else steps.starts[len(sketches)]
    rejections = np.zeros(len(everything), int)
    rejected, pairs = set(), []

    def is_open(i: np.ndarray | int, j: np.ndarray | int) -> np.ndarray:
        has_tries = (rejections[i] < _MAX_REJECTIONS) | (rejections[j] < _MAX_REJECTIONS)
        return has_tries & (sets.labels[i] != sets.labels[j])

    for ordered in steps.sorted_runs():
        first, second = _neighbours(ordered, boundary)
        wanted = is_open(steps.owners[first], steps.owners[second])
        for i, j, lag in steps.proposals(first[wanted], second[wanted]):
            if not is_open(i, j) or (i, j, lag) in rejected:
                continue
            if likeness(everything[i], everything[j], lag).score >= MIN_SCORE:
                sets.join(i, j)
                pairs.append((i, j if others is None else j - len(sketches)))
            else:
                rejected.add((i, j, lag))
                rejections[[i, j]] += 1
    return np.array(sorted(pairs), int).reshape(-1, 2)


def likeness(first: np.ndarray, second: np.ndarray, lag: int) -> Likeness:
    """How alike two sketches are where step t of `first` meets step t + lag of `second`.

        score = (atanh(min(r, 0.9)) - atanh(0.25)) * sqrt(n) * min(1, (v - 1) / 4)

    r is the correlation of the bits, less each band's and each step's mean, over the steps where
    neither is blank. n is how many of them are independent: by Bartlett's formula 1 / sum(P Q),
    where P and Q are the two-dimensional power spectra, each summing to 1. So a short overlap needs
    a higher r than a long one, as do held notes and few bands. v is the variety, about how many
    different steps there are: 1 / trace(C D), where C and D are the bands' covariances, each of
    trace 1. It discounts a pulsing tone or a bare loop, however long that goes on.
    """
    first, second = first[max(0, -lag) :], second[max(0, lag) :]
    both = np.stack([first[: len(second)], second[: len(first)]])
    bits = np.unpackbits(both[:, both.any(axis=2).all(axis=0)], axis=2).astype(np.float32)
    if bits.shape[1] <= _RUN[-1]:
        return Likeness(0, 0)
    bits -= bits.mean(axis=1, keepdims=True)
    bits -= bits.mean(axis=2, keepdims=True)
    norms = np.linalg.norm(bits, axis=(1, 2), keepdims=True)
    if norms.min() < 1:
        return Likeness(0, 0)
    bits /= norms
    correlation = float(np.vdot(*bits))
    if correlation <= _STYLE_CORRELATION:
        return Likeness(correlation, 0)
    excess = math.atanh(min(correlation, _SURE_CORRELATION)) - math.atanh(_STYLE_CORRELATION)
    independent = 1 / np.vdot(*np.abs(fft.fft2(bits, norm="ortho")) ** 2)
    variety = 1 / np.vdot(*(bits.mT @ bits))
    discount = min(1, (variety - 1) / (_FULL_VARIETY - 1))
    return Likeness(correlation, float(excess * math.sqrt(independent) * discount))


class _Steps:
    """All sketches end to end, one integer a step."""

    def __init__(self, sketches: Sequence[np.ndarray]) -> None:
        lengths = np.array([len(sketch) for sketch in sketches], int)
        self.starts = np.cumulative_sum(lengths, include_initial=True)
        self.owners = np.repeat(np.arange(len(sketches), dtype=np.int32), lengths)
        padded = np.zeros((len(self.owners), 8), np.uint8)
        if sketches:
            np.concatenate(sketches, out=padded[:, : BITS // 8])
        self.words = padded.view("<u8").ravel()

    def sorted_runs(self) -> Iterator[np.ndarray]:
        """Where each run starts, in chunks, in one order after another."""
        is_run = self.owners[: -_RUN[-1]] == self.owners[_RUN[-1] :]
        for offset in _RUN:
            is_run &= self.words[offset:][: len(is_run)] != 0
        # A key holds its run's position in its low bits, so that a plain sort will do.
        position_mask = np.uint64((1 << len(self.words).bit_length()) - 1)
        keys = np.empty(np.count_nonzero(is_run), np.uint64)
        for order in range(_ORDERS):
            filled = 0
            for start in range(0, len(is_run), _CHUNK):
                chosen = is_run[start : start + _CHUNK]
                positions = np.arange(start, start + len(chosen), dtype=np.uint64)
                part = (self._keys(start, len(chosen), order) & ~position_mask | positions)[chosen]
                keys[filled : filled + len(part)] = part
                filled += len(part)
            keys.sort()
            for start in range(0, len(keys), _CHUNK):
                yield (keys[start : start + _CHUNK + 1] & position_mask).astype(int)

    def _keys(self, start: int, count: int, order: int) -> np.ndarray:
        """Each band's bit from one step of the run. The order says which, and which band leads."""
        source = np.random.default_rng(order).choice(_RUN, BITS)
        mixed = np.zeros(count, np.uint64)
        for offset in _RUN:
            mask = sum(1 << bit for bit in np.flatnonzero(source == offset).tolist())
            mixed |= self.words[start + offset :][:count] & mask
        turn = order * BITS // _ORDERS
        return ((mixed << turn) | (mixed >> (BITS - turn))) << (64 - BITS)

    def proposals(self, first: np.ndarray, second: np.ndarray) -> list[list[int]]:
        """(sketch, sketch, lag), best first, for those pairs of runs that may be of copies."""
        mismatches = sum(
            np.bitwise_count(self.words[offset:][first] ^ self.words[offset:][second])
            for offset in _RUN
        )
        is_alike = mismatches <= _MAX_MISMATCH * BITS * len(_RUN)
        first, second = first[is_alike], second[is_alike]

        # Steps from all along the overlap rule out a mere shared opening.
        i, j = self.owners[first], self.owners[second]
        into_i, into_j = first - self.starts[i], second - self.starts[j]
        before = np.minimum(into_i, into_j)
        overlap = before + np.minimum(self.starts[i + 1] - first, self.starts[j + 1] - second)
        offsets = np.arange(_SAMPLED_STEPS)[:, None] * overlap // _SAMPLED_STEPS - before
        a, b = self.words[first + offsets], self.words[second + offsets]
        is_heard = (a != 0) & (b != 0)
        mismatches = (np.bitwise_count(a ^ b) * is_heard).sum(axis=0)
        share = mismatches / (BITS * is_heard.sum(axis=0).clip(1))
        kept = np.flatnonzero(share <= _MAX_MISMATCH)
        kept = kept[np.argsort(share[kept], kind="stable")]
        return np.stack([i[kept], j[kept], (into_j - into_i)[kept]], axis=1).tolist()


def _neighbours(ordered: np.ndarray, boundary: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each run with the next; or with the nearest before and after it across the `boundary`."""
    if boundary is None:
        first, second = ordered[:-1], ordered[1:]
    else:
        crossings = np.flatnonzero(np.diff(ordered < boundary))
        places = np.arange(len(ordered))
        passed = np.searchsorted(crossings, places)
        has_before, has_after = passed > 0, passed < len(crossings)
        has_after[crossings] = False  # that pair is the next run's "before"
        first = np.concatenate([ordered[has_before], ordered[has_after]])
        second = ordered[
            np.concatenate([crossings[passed[has_before] - 1], crossings[passed[has_after]] + 1])
        ]
    return np.minimum(first, second), np.maximum(first, second)


class _Sets:
    """Disjoint sets whose labels can be looked up in bulk."""

    def __init__(self, count: int) -> None:
        self.labels = np.arange(count)
        self._members: dict[int, list[int]] = {}

    def join(self, i: int, j: int) -> None:
        members = (self._members.pop(label, [label]) for label in self.labels[[i, j]].tolist())
        smaller, larger = sorted(members, key=len)
        self.labels[smaller] = larger[0]
        larger += smaller
        self._members[larger[0]] = larger
