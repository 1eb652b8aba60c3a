"""Running independent pieces of work, such as folds: one Ray task each, or here in turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from genre_ray import progress
from genre_ray.execution import capacity, cluster, gpus
from genre_ray.execution.capacity import Claim
from genre_ray.execution.placement import runs_here, stays_with_driver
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
    shared: Sequence[str],
) -> list[Result]:
    """`function` is sent to the cluster once. A lone piece may report its own progress.

    `shared` are files in the folders that it uses, which every node must then see.
    """
    if runs_here(resources, seconds=seconds, pieces=len(pieces)):
        each = _here(function, pieces, resources)
    else:
        claim = capacity.claim_for(len(pieces), resources, seconds)
        cluster.check_shared(shared)
        if len(pieces) == 1 and not claim.gpus and stays_with_driver(seconds):
            each = _here(function, pieces, resources)
        else:
            each = _on_ray(function, pieces, resources, claim, shared)
    results: dict[int, Result] = {}
    progress.advance(title, 0, len(pieces))
    for number, result in each:
        results[number] = result
        progress.advance(title, len(results), len(pieces))
    return [results[number] for number in range(len(pieces))]


@contextmanager
def alone(resources: Resources, claim: Claim | None = None) -> Iterator[Workers]:
    """A single worker: this process or, with its `claim`, the calling Ray task."""
    device, memory_gb = gpus.device() if claim else "cpu", resources.memory_gb
    if claim and device != "cpu" and not memory_gb:
        memory_gb = torch.cuda.mem_get_info()[1] / 2e9 * claim.gpus
    with training_threads(claim and claim.threads):
        yield Workers(device=device, memory_gb=memory_gb)


def _here(function: Any, pieces: Sequence[Any], resources: Resources) -> Iterator[tuple[int, Any]]:
    with alone(resources) as worker:
        yield from enumerate(function(piece, worker) for piece in pieces)


def _on_ray(
    function: Any, pieces: Sequence[Any], resources: Resources, claim: Claim, shared: Sequence[str]
) -> Iterator[tuple[int, Any]]:
    import ray

    task = ray.remote(
        num_cpus=claim.cpus,
        num_gpus=claim.gpus,
        max_calls=1 if claim.gpus else 0,  # a process keeps the first GPU that it was given
        max_retries=cluster.RETRIES,
    )(_run)
    with relay() if len(pieces) == 1 else nullcontext() as actor:
        common = ray.put(function), resources, claim, shared, actor
        running = {task.remote(piece, *common): number for number, piece in enumerate(pieces)}
        try:
            while running:
                (finished,), _ = ray.wait(list(running))
                yield running.pop(finished), ray.get(finished)
        except Exception as error:
            raise cluster.user_error(error) from None
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def _run(
    piece: Any, function: Any, resources: Resources, claim: Claim, shared: Sequence[str], actor: Any
) -> Any:
    cluster.require_seen(shared)
    reporting = progress.reporting_to(actor.post.remote) if actor else nullcontext()
    with reporting, alone(resources, claim) as worker:
        return function(piece, worker)
