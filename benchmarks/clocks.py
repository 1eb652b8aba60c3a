"""Timing calls side by side."""

import statistics
import time

from torch.utils._python_dispatch import TorchDispatchMode


def side_by_side(*actions, rounds):
    """Median seconds of each action. They take turns, so a busy spell hurts all alike."""
    for action in actions:
        action()
    times = [[] for _ in actions]
    for _ in range(rounds):
        for action, taken in zip(actions, times, strict=True):
            taken.append(timed(action)[0])
    return [statistics.median(taken) for taken in times]


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


class _Stopwatch(TorchDispatchMode):
    def __init__(self, words):
        super().__init__()
        self.words, self.seconds = words, 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        seconds, result = timed(lambda: operation(*arguments, **(options or {})))
        self.seconds += seconds * any(word in operation.__name__ for word in self.words)
        return result


def time_inside(action, *words, rounds=1):
    """Median seconds that `action` spends in torch operations whose names have any of `words`."""
    times = []
    for _ in range(rounds):
        with _Stopwatch(words) as stopwatch:
            action()
        times.append(stopwatch.seconds)
    return statistics.median(times)
