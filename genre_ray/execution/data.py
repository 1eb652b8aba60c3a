"""Batches of tracks, or shards, through a function: on Ray Data, or here in turn."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from genre_ray import progress
from genre_ray.corpus.decoder import idle_decoder
from genre_ray.errors import GenreRayError
from genre_ray.execution import capacity, cluster, gpus
from genre_ray.execution.placement import runs_here
from genre_ray.execution.settings import Resources
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Request, Track, decoded, to_decode, transformed
from genre_ray.threads import compute_threads

_FEW_BYTES_PER_SECOND = 16_000  # to guess a whole song's length from its size
_GPU_BOUND_FROM_COST = 0.005  # below this, decoding takes as long as a GPU would save
_EACH_BLOCK: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}
_ON_CPUS = _EACH_BLOCK | {"num_cpus": 1, "max_retries": cluster.RETRIES}
_ACTORS_PER_GPU = 4  # each also serialises and uploads, which leaves its GPU idle


def map_tracks[T](
    function: Callable[[Iterable[Track]], list[T]],
    batches: list[list[Request]],
    extraction: Extraction,
    resources: Resources,
    *,
    title: str,
    writes: Iterable[str] = (),
) -> Iterator[list[T]]:
    """`function` of each batch's frames, in any order. It gives one result a track.

    `writes` are files in the folders that it writes to, which every node must then see.
    """
    requests = [request for batch in batches for request in batch]
    if not requests:
        return
    extraction.chosen.prepare(trust_remote_code=resources.trust_remote_code)
    job, done = _Job(function, extraction, resources.trust_remote_code), 0
    audio = (to_decode(r, extraction).duration or r.size / _FEW_BYTES_PER_SECOND for r in requests)
    seconds = sum(audio) * extraction.chosen.cost
    progress.advance(title, done, len(requests))
    if runs_here(resources, seconds=seconds, pieces=len(batches)):
        results = _here(batches, job)
    else:
        is_heavy = extraction.chosen.cost >= _GPU_BOUND_FROM_COST
        on_gpus = extraction.chosen.uses_gpu and capacity.uses_gpus(resources, seconds * is_heavy)
        capacity.require("CPU", 1, resources)
        cluster.check_shared(shared := (*writes, requests[0].location))
        results = _on_ray(batches, replace(job, shared=shared), on_gpus)
    for result in results:
        yield result
        done += len(result)
        progress.advance(title, done, len(requests))


def map_pieces[Piece, T](
    function: Callable[[Piece], T],
    pieces: Sequence[Piece],
    resources: Resources,
    *,
    seconds: float,
    shared: Sequence[str],
) -> Iterator[T]:
    """`function` of each piece, on CPUs, in any order."""
    if not pieces or runs_here(resources.with_(device="cpu"), seconds=seconds, pieces=len(pieces)):
        with compute_threads(1):
            yield from map(function, pieces)
        return

    def checked(piece: Piece) -> T:
        cluster.require_seen(shared)
        return function(piece)

    capacity.require("CPU", 1, resources)
    cluster.check_shared(shared)
    yield from _results(_packed(pieces).map_batches(_apply, fn_args=[checked], **_ON_CPUS))


def dataset_of[Piece](
    function: Callable[[Piece], list[dict[str, Any]]], pieces: Sequence[Piece]
) -> Any:
    """A lazy Ray dataset of the rows that `function` gives for each piece, on the caller's Ray."""
    import ray

    if not ray.is_initialized():  # or Ray Data would start one, open to the network
        raise GenreRayError("no Ray is running: call ray.init() first")
    return _packed(pieces).flat_map(lambda row: function(pickle.loads(row["payload"])))


@dataclass(frozen=True)
class _Job[T]:
    function: Callable[[Iterable[Track]], list[T]]
    settings: Extraction
    trust_remote_code: bool = False
    shared: tuple[str, ...] = ()

    def run(self, requests: list[Request]) -> list[T]:
        with idle_decoder() as decoder:
            decoder.start()  # it starts up while this process imports torch
            import torch  # noqa: F401

            return self.finish(decoded(requests, self.settings, decoder))

    def decode_all(self, requests: list[Request]) -> list[Track]:
        cluster.require_seen(self.shared)
        with idle_decoder() as decoder:
            return list(decoded(requests, self.settings, decoder))

    def finish(self, tracks: Iterable[Track], device: str = "cpu") -> list[T]:
        cluster.require_seen(self.shared)
        self.settings.chosen.prepare(trust_remote_code=self.trust_remote_code)
        return self.function(transformed(tracks, self.settings, device))


def _here[T](batches: list[list[Request]], job: _Job[T]) -> Iterator[list[T]]:
    for batch in batches:
        with compute_threads(spare=1):  # for the decoder
            results = job.run(batch)
        yield results


def _on_ray[T](batches: list[list[Request]], job: _Job[T], on_gpus: bool) -> Iterator[list[T]]:
    import ray.data

    dataset = _packed(batches)
    if on_gpus:
        decoding = replace(job, function=list)  # type: ignore[arg-type]  # its own may hold a model
        dataset = dataset.map_batches(_apply, fn_args=[decoding.decode_all], **_ON_CPUS)
        dataset = dataset.map_batches(
            _OnGpu,
            fn_args=[job],
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=len(batches)),
            num_gpus=1 / _ACTORS_PER_GPU,
            num_cpus=0,  # actors that held every CPU would starve the decoding
            **(_EACH_BLOCK | {"batch_size": 1}),
        )
    else:
        dataset = dataset.map_batches(_apply, fn_args=[job.run], **_ON_CPUS)
    return _results(dataset)


def _packed(pieces: Sequence[Any]) -> Any:
    """One block a piece."""
    import ray.data

    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # it has no successor yet
    items = [{"payload": pickle.dumps(piece)} for piece in pieces]
    return ray.data.from_items(items, override_num_blocks=len(pieces))


def _results(dataset: Any) -> Iterator[Any]:
    logging.getLogger("ray.data").setLevel(logging.ERROR)  # or every plan is on the console
    dataset.context.enable_progress_bars = False
    try:
        yield from (pickle.loads(row["payload"]) for row in dataset.iter_rows())
    except Exception as error:
        raise cluster.user_error(error) from None


def _apply(block: pa.Table, function: Callable[[Any], Any]) -> pa.Table:
    inputs = map(pickle.loads, block["payload"].to_pylist())
    results = [pickle.dumps(function(value)) for value in inputs]
    return pa.table({"payload": pa.array(results, pa.large_binary())})


class _OnGpu:
    def __call__(self, block: pa.Table, job: _Job) -> pa.Table:
        return _apply(block, lambda tracks: job.finish(tracks, gpus.device()))
