"""Progress and results, from Ray's workers to the driver."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from genre_ray import progress


class Relay:
    """A Ray actor between the workers and the driver."""

    def __init__(self) -> None:
        self._events: list[progress.Event] = []
        self._result: Any = None

    def post(self, event: progress.Event) -> None:
        self._events.append(event)

    def collect(self) -> list[progress.Event]:
        events, self._events = self._events, []
        return events

    def settle(self, result: Any = None) -> Any:
        """Keep the first result or error that is offered, and return whatever is kept."""
        if self._result is None:
            self._result = result
        return self._result


@contextmanager
def relay() -> Iterator[Any]:
    """A relay whose events reach this thread's progress listener."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor: Any = ray.remote(Relay).options(num_cpus=0, scheduling_strategy=here).remote()
    listener, done = progress.listener.get(), threading.Event()

    def forward() -> None:
        is_last = False
        while not is_last:
            is_last = done.wait(0.5)
            for event in ray.get(actor.collect.remote()):
                listener(event)

    thread = threading.Thread(target=forward, daemon=True)
    thread.start()
    try:
        yield actor
    finally:
        done.set()
        thread.join()
        ray.kill(actor)
