"""Running independent pieces of work, such as folds: one Ray task each, or here in turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from genre_ray import progress
from genre_ray.execution import cluster
from genre_ray.execution.placement import runs_here
from genre_ray.execution.relay import relay
from genre_ray.execution.settings import Resources
from genre_ray.threads import training_threads
from genre_ray.training.workers import Workers


def run_each[Piece, Result](
    function: Callable[[Piece, Workers], Result],
    pieces: Sequence[Piece],
    resources: Resources,
    *,
    seconds: float,
    title: str,
) -> list[Result]:
    """`function` is sent to the cluster once. A lone piece may report its own progress."""
    place = _here if runs_here(resources, seconds=seconds, pieces=len(pieces)) else _on_ray
    results: dict[int, Result] = {}
    progress.advance(title, 0, len(pieces))
    for number, result in place(function, pieces, resources):
        results[number] = result
        progress.advance(title, len(results), len(pieces))
    return [results[number] for number in range(len(pieces))]


@contextmanager
def alone(resources: Resources, threads: int | None = None) -> Iterator[Workers]:
    """A single worker: this process or, with its `threads`, the calling Ray task."""
    device, memory_gb = cluster.device() if threads else "cpu", resources.memory_gb
    if device != "cpu" and not memory_gb:
        memory_gb = torch.cuda.mem_get_info()[1] / 2e9 / resources.tasks_per_gpu
    with training_threads(threads):
        yield Workers(device=device, memory_gb=memory_gb)


def _here(function: Any, pieces: Sequence[Any], resources: Resources) -> Iterator[tuple[int, Any]]:
    with alone(resources) as worker:
        yield from enumerate(function(piece, worker) for piece in pieces)


def _on_ray(
    function: Any, pieces: Sequence[Any], resources: Resources
) -> Iterator[tuple[int, Any]]:
    claim = cluster.capacity(resources).task_claim(len(pieces), resources)
    import ray

    task = ray.remote(_run).options(num_cpus=claim["CPU"], num_gpus=claim["GPU"])
    with relay() if len(pieces) == 1 else nullcontext() as actor:
        shared = ray.put(function), resources, int(claim["CPU"]), actor
        running = {task.remote(piece, *shared): number for number, piece in enumerate(pieces)}
        try:
            while running:
                (finished,), _ = ray.wait(list(running))
                yield running.pop(finished), ray.get(finished)
        except Exception as error:
            raise cluster.user_error(error) from None
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def _run(piece: Any, function: Any, resources: Resources, threads: int, actor: Any) -> Any:
    reporting = progress.reporting_to(actor.post.remote) if actor else nullcontext()
    with reporting, alone(resources, threads) as worker:
        return function(piece, worker)
