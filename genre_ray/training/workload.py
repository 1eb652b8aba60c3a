"""How long a training should take on some GPUs, and so how many are worth having.

The constants describe mid-range GPUs on separate nodes, 10 Gbit/s apart. They are not measured, and
lean against more workers, so that a default does not get slower on a larger cluster.
"""

from collections.abc import Iterable
from typing import NamedTuple

from genre_ray.training.tracks import TrackFrames

MOST_GPUS = 32
_GPU_RATE, _CORE_RATE = 3e13, 5e10  # operations a second
_LEAST_STEP_SECONDS = 2e-3  # the host's, to launch a step's kernels
_LINK_RATE, _LINK_SECONDS = 1e9, 1e-3  # bytes a second, and the delay of one sum
_JOINING_SECONDS = 30
_CORES_PER_GPU = 4  # as far as they help to make examples
_ROOM_BYTES = 2e10  # for one worker's examples, on its GPU and its host
_READING_RATE = 2e8  # bytes a second, on one core
_TEXTURE_COST = 2e-3  # core-seconds for a second of audio
_WORTHWHILE = 1.15  # the least gain that more GPUs must bring


class Phase(NamedTuple):
    """The training of one network, or of one layer."""

    examples: float
    width: int
    passes: float
    batch: float
    weights: int  # whose gradients are summed over the workers at each step
    operations: float  # for one example, forward and back
    making_seconds: float  # for all examples, on one core

    @property
    def step_bytes(self) -> int:
        return 4 * self.weights

    def seconds(self, gpus: int) -> float:
        steps = self.passes * max(1, self.examples / self.batch)
        remade = max(0, 1 - gpus * _ROOM_BYTES / (4 * self.examples * self.width))
        making = self.making_seconds * (1 + (self.passes - 1) * remade) / (gpus * _CORES_PER_GPU)
        arithmetic = self.passes * self.examples * self.operations / (gpus * _GPU_RATE)
        summing = _LINK_SECONDS + 2 * self.step_bytes * (gpus - 1) / gpus / _LINK_RATE
        together = (_JOINING_SECONDS + steps * summing) * (gpus > 1)
        return making + max(arithmetic, steps * _LEAST_STEP_SECONDS) + together


class Workload(list[Phase]):
    """Empty if it is unknown."""

    @classmethod
    def joined(cls, parts: Iterable[Workload]) -> Workload:
        return cls(phase for part in parts for phase in part)

    def core_seconds(self) -> float:
        each = (p.making_seconds + p.passes * p.examples * p.operations / _CORE_RATE for p in self)
        return sum(each) if self else float("inf")

    def seconds(self, gpus: int) -> float:
        return sum(phase.seconds(gpus) for phase in self)

    def best_gpus(self, most: int = MOST_GPUS, *, slack_seconds: float = 0) -> int:
        """The fewest that come near the fastest."""
        times = [self.seconds(gpus) for gpus in range(1, most + 1)]
        enough = _WORTHWHILE * min(times) + slack_seconds
        return next(gpus for gpus, time in enumerate(times, 1) if time <= enough)


def reading_seconds(tracks: TrackFrames) -> float:
    return 4 * tracks.layout.width * int(tracks.lengths.sum()) / _READING_RATE


def texture_seconds(tracks: TrackFrames) -> float:
    return _TEXTURE_COST * tracks.seconds
