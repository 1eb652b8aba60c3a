"""Timing calls side by side."""

import statistics
import time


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
