"""Rows of `benchmarks.speed` for what follows training: the service and searching."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import requests

import genre_ray
from benchmarks.clocks import side_by_side, timed
from benchmarks.gpu.checks import check
from benchmarks.measure import command
from genre_ray.inference.neighbours import Neighbours
from tests.processes import family
from tests.service import Service
from tests.signals import chirp, encode

_MIXED_REQUESTS = 5000


def serve(inputs):
    model, songs = genre_ray.load_model(inputs.model), inputs.songs
    contents, count = [song.read_bytes() for song in songs], inputs.tracks // 20
    bulk = count / command(
        "predict", inputs.model, inputs.table(count), "--out", inputs.work / "bulk.csv"
    )
    taken, service = timed(lambda: Service(inputs.model).__enter__())
    try:
        session, turns = requests.Session(), [itertools.cycle(each) for each in (contents, songs)]
        answer = service.post("/predict", contents[0]).json()
        check(
            "a probability",
            answer["probability_1"],
            max(model.predict(songs[0])[0].probabilities.values()),
            1e-3,
        )
        over_http, here = side_by_side(
            lambda: session.post(f"{service.url}/predict", next(turns[0])).raise_for_status(),
            lambda: model.predict(next(turns[1])),
            rounds=45,
        )
        print(
            f"serve: ready in {taken:.0f} s; one request {1000 * over_http:.0f} ms, Model.predict"
            f" {1000 * here:.0f} ms: {over_http / here:.2f}×"
        )
        rate, times, statuses = _load(service, contents, count)
        assert statuses == {200}
        p50, p99 = 1000 * np.percentile(times, [50, 99])
        print(
            f"  under load: {rate:.1f} tracks/s, p50 {p50:.0f} ms, p99 {p99:.0f} ms; bulk predict"
            f" {bulk:.1f} tracks/s: {rate / bulk:.0%}"
        )
        _mixed(service, encode(inputs.work / "short.mp3", chirp(2, 44100), 44100, "libmp3lame"))
    finally:
        service.__exit__()


def _load(service, contents, count):
    """Requests a second, each one's seconds, and the statuses, with 4 callers a core."""

    def call(content):
        seconds, reply = timed(lambda: service.post("/predict", content))
        return seconds, reply.status_code

    bodies = itertools.islice(itertools.cycle(contents), count)
    with ThreadPoolExecutor(4 * os.cpu_count()) as pool:
        taken, replies = timed(lambda: list(pool.map(call, bodies)))
    times, statuses = zip(*replies, strict=True)
    return count / taken, times, set(statuses)


def _mixed(service, short):
    good, noise = short.read_bytes(), np.random.default_rng(0).bytes(100_000)
    contents, sizes = [good, b"", b"text", good[:300], noise], [_gigabytes(service)]
    for _ in range(5):
        assert _load(service, contents, _MIXED_REQUESTS // 5)[2] == {200, 422}
        sizes.append(_gigabytes(service))
    print(f"  GB over {_MIXED_REQUESTS:,} mixed requests:", *(f"{size:.2f}" for size in sizes))


def _gigabytes(service):
    total = 0
    for process in family(service.process):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e9


def similar(inputs):
    """Among mixtures of the labelled tracks' vectors, which keep their spread of directions."""
    real = np.stack(genre_ray.embed(inputs.model, inputs.features)["embedding"].to_numpy())
    random = np.random.default_rng(0)
    for count in (80_000, 800_000):
        vectors = real[random.integers(len(real), size=count)]
        for part in np.array_split(vectors, count // 10_000):
            part += 0.5 * (real[random.integers(len(real), size=len(part))] - part)
            part += 0.2 * real.std(0) * random.standard_normal(part.shape, np.float32)
        built, index = timed(lambda v=vectors: Neighbours(v))
        units = index.unit(vectors[:20])
        ours = [timed(lambda u=u, i=index: i.nearest(u, 10)) for u in units]
        plain = [
            timed(lambda u=u, i=index: np.sort(np.partition(i[:] @ u, -10)[-10:])[::-1])
            for u in units
        ]
        fast, slow = (1000 * np.median([seconds for seconds, _ in each]) for each in (ours, plain))
        print(
            f"similar, {count:,} vectors: {fast:.1f} ms a query after {built:.1f} s;"
            f" NumPy's scan {slow:.0f} ms"
        )
        check(
            "  the cosines",
            np.stack([r[1] for _, r in ours]),
            np.stack([r for _, r in plain]),
            1e-5,
        )
