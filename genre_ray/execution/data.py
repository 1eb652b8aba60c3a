"""Decoding and transforming batches of tracks on Ray Data, one shard a batch."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from genre_ray import progress
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import idle_decoder
from genre_ray.features import shards
from genre_ray.features.plan import Plan
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Request, Track, decoded, to_decode, transformed
from genre_ray.stages import cluster
from genre_ray.stages.settings import Resources
from genre_ray.storage import outputs
from genre_ray.threads import compute_threads

IN_PROCESS_TRACKS = 200
"""Up to here, starting Ray costs more than it saves."""

_FEW_BYTES_PER_SECOND = 16_000  # to guess a whole song's length from its size
# Ray's default is to retry a dead worker's task for ever.
_TASK_RETRIES = 10
_SCATTERERS_PER_GPU = 4  # each also serialises and uploads, which leaves its GPU idle


@dataclass(frozen=True)
class ShardJob:
    root: str
    settings: Extraction
    refine: Callable[[Track], Track] | None = None  # such as a model: frames -> probabilities

    def run(self, requests: list[Request]) -> list[Row]:
        with idle_decoder() as decoder:
            decoder.start()  # it starts up while this process imports torch
            return self.finish(decoded(requests, self.settings, decoder))

    def decode_all(self, requests: list[Request]) -> list[Track]:
        with idle_decoder() as decoder:
            return list(decoded(requests, self.settings, decoder))

    def finish(self, tracks: Iterable[Track], device: str = "cpu") -> list[Row]:
        results = transformed(tracks, self.settings, device)
        return shards.write_shard(self.root, map(self.refine, results) if self.refine else results)


def carry_out(plan: Plan, job: ShardJob, resources: Resources, task: str) -> None:
    """Write the shards that `plan` lacks, and record their receipts in it."""
    if not plan.pending:
        return
    done = 0
    progress.advance(task, done, len(plan.pending))
    wants_ray = cluster.is_given() or resources.device == "gpu"
    if not wants_ray and _is_small(plan.pending, job.settings):
        results = _in_process(plan.batches(), job)
    else:
        cluster.check_shared(outputs.marker_of(job.root), plan.pending[0].location)
        results = _on_ray(plan.batches(), job, resources)
    for receipts in results:
        plan.record(receipts)
        done += len(receipts)
        progress.advance(task, done, len(plan.pending))


def _is_small(requests: list[Request], settings: Extraction) -> bool:
    """Whether one process would be done before Ray had started and caught up."""
    if len(requests) > IN_PROCESS_TRACKS or settings.features == "kymatio":
        return False
    seconds = (to_decode(r, settings).duration or r.size / _FEW_BYTES_PER_SECOND for r in requests)
    return sum(seconds) <= IN_PROCESS_TRACKS * Extraction().duration


def _in_process(batches: list[list[Request]], job: ShardJob) -> Iterator[list[Row]]:
    for batch in batches:
        with compute_threads(spare=1):  # for the decoder
            receipts = job.run(batch)
        yield receipts


def _on_ray(
    batches: list[list[Request]], job: ShardJob, resources: Resources
) -> Iterator[list[Row]]:
    gpus = cluster.capacity(resources).gpus
    import ray.data

    # Ray Data would log every plan to the console.
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    dataset: Any = ray.data.from_items(
        [{"payload": pickle.dumps(batch)} for batch in batches], override_num_blocks=len(batches)
    )
    dataset.context.enable_progress_bars = False
    each_block: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}
    on_cpus = each_block | {"num_cpus": 1, "max_retries": _TASK_RETRIES}
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # it has no successor yet
    if gpus and job.settings.features in ("scattering", "kymatio"):
        dataset = dataset.map_batches(_apply, fn_args=[job.decode_all], **on_cpus)
        dataset = dataset.map_batches(
            _Scatterer,
            fn_args=[job],
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=gpus * _SCATTERERS_PER_GPU),
            num_gpus=1 / _SCATTERERS_PER_GPU,
            num_cpus=0,  # actors that held every CPU would starve the decoding
            **(each_block | {"batch_size": 1}),
        )
    else:
        dataset = dataset.map_batches(_apply, fn_args=[job.run], **on_cpus)

    try:
        yield from (pickle.loads(row["payload"]) for row in dataset.iter_rows())
    except Exception as error:
        raise cluster.user_error(error) from None


def _apply(block: pa.Table, function: Callable[[Any], Any]) -> pa.Table:
    inputs = map(pickle.loads, block["payload"].to_pylist())
    results = [pickle.dumps(function(value)) for value in inputs]
    return pa.table({"payload": pa.array(results, pa.large_binary())})


class _Scatterer:
    def __call__(self, block: pa.Table, job: ShardJob) -> pa.Table:
        return _apply(block, lambda tracks: job.finish(tracks, cluster.device()))
