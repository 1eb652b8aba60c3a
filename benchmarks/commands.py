"""Rows of `benchmarks.speed` that time a whole command, Ray's start-up included."""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

import genre_ray
from benchmarks import peers
from benchmarks.clocks import side_by_side, timed
from benchmarks.distance import delayed
from benchmarks.gpu.checks import check
from benchmarks.measure import command
from genre_ray import storage
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import labelled
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.shards import as_matrix
from tests.processes import Head, finish, submit
from tests.s3_server import BUCKET, S3Server

_DISTANT_SECONDS = 0.05

_scattering, _kymatio = cache(genre_ray.Scattering), cache(peers.kymatio)


def _ours(excerpt):
    return _scattering()(genre_ray.load_audio(excerpt[0], offset=excerpt[1], duration=30))


def _theirs(excerpt):
    import librosa

    waveform, _ = librosa.load(excerpt[0], offset=excerpt[1], duration=30)
    return _kymatio(len(waveform))(torch.from_numpy(waveform)).numpy()


def pool_rate(function, excerpts):
    """Tracks a second once the pool is warm."""
    with ProcessPoolExecutor(None, get_context("spawn"), torch.set_num_threads, [1]) as pool:
        list(pool.map(function, excerpts[: 2 * os.cpu_count()]))
        return len(excerpts) / timed(lambda: list(pool.map(function, excerpts)))[0]


def extract(inputs):
    count = inputs.tracks
    words = ["extract", inputs.table(count), "--out", inputs.work / "features"]
    rate, again = count / command(*words), command(*words)
    print(f"extract, {count:,} MP3s: {rate:.1f} tracks/s; a rerun takes {again:.1f} s")
    _read(inputs.work / "features", inputs.excerpts(count)[0])
    bare = pool_rate(_ours, inputs.excerpts(300 * os.cpu_count()))
    usual = pool_rate(_theirs, inputs.excerpts(5 * os.cpu_count()))
    print(f"  librosa and kymatio in a pool: {usual:.2f} tracks/s: {rate / usual:.0f}×")
    print(f"  our own functions in a bare pool: {bare:.1f} tracks/s: {rate / bare:.0%}")
    with S3Server(inputs.work / "s3", volume_megabytes=1024) as server:
        uris = [f"s3://{BUCKET}/{number}.mp3" for number in range(len(inputs.songs))]
        for uri, song in zip(uris, inputs.songs, strict=True):
            storage.write(uri, song.read_bytes())
        fewer, out = count // 3, f"s3://{BUCKET}/out"
        with delayed(server.port, _DISTANT_SECONDS):
            far = fewer / command("extract", inputs.table(fewer, uris), "--out", out)
        print(f"  {fewer:,} from and to a distant S3: {far:.1f} tracks/s: {far / rate:.0%}")
        _read(out, inputs.excerpts(fewer)[0])


def _read(features, first_excerpt):
    cold, table = timed(lambda: genre_ray.read_features(features))
    check("  a shard", as_matrix(table.slice(0, 81)).copy(), _ours(first_excerpt), 1e-3)
    del table
    # In turns, or whichever came first would pay for the other's memory.
    ours, theirs = side_by_side(
        lambda: genre_ray.read_features(features),
        lambda: pq.read_table(f"{features}/shards"),
        rounds=3,
    )
    print(
        f"  read_features: {cold:.1f} s at first, then {ours:.1f} s;"
        f" pyarrow on the shards alone {theirs:.1f} s"
    )


def evaluate(inputs):
    epochs, out = 5, inputs.work / "evaluation"
    fast = command(
        "evaluate", inputs.features, "--out", out, "--method", "sae-dnn", "--epochs", epochs
    )
    table = genre_ray.read_features(inputs.features)
    values = torch.tensor(as_matrix(table))
    values = (values - values.mean(0)) / values.std(0)
    data = labelled(FeatureSet.open(inputs.features).tracks, "genre", Splitting())
    track = pc.index_in(table["id"], data.tracks["id"]).fill_null(-1).to_numpy()
    labels, folds = torch.from_numpy(data.targets[track]), data.folds()

    def plain_fold(fold):
        training, test = np.isin(track, fold.rest[~fold.is_validation]), np.isin(track, fold.test)
        recipe = dict(genre_ray.Training(method="sae-dnn", epochs=epochs).chosen)
        network = peers.plain_network(values[training], labels[training], recipe)
        return (network(values[test]).argmax(1) == labels[test]).numpy()

    torch.manual_seed(0)
    slow, right = timed(lambda: np.concatenate([plain_fold(fold) for fold in folds]))
    accuracy = json.loads((out / "metrics.json").read_text())["frame_accuracy"]
    print(
        f"evaluate, 10 folds of {epochs} epochs: {fast:.0f} s, {accuracy:.1%} of frames right;"
        f" the plain loop on the same folds {slow:.0f} s, {right.mean():.1%}: {slow / fast:.2f}×"
    )
    check("  its accuracy", accuracy, right.mean(), 0.05)


def predict(inputs):
    model, song = inputs.model, inputs.songs[0]
    ours, floor = side_by_side(
        lambda: command("predict", model, song),
        lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True),
        rounds=5,
    )
    print(
        f"predict, one MP3, cold: {ours:.2f} s; import torch {floor:.2f} s: {ours - floor:+.2f} s"
    )
    loaded = genre_ray.load_model(model)
    (warm,) = side_by_side(lambda: loaded.predict(song), rounds=9)
    print(f"  from Python, with the model loaded: {1000 * warm:.0f} ms")
    for count in (inputs.tracks // 200, inputs.tracks // 20):
        table, stored = inputs.table(count), inputs.work / f"floor-{count}"
        print(f"extract, {count:,} MP3s: {command('extract', table, '--out', stored):.1f} s")
        frames = _ours(inputs.excerpts(count)[-1])
        for name, column, expected in (
            ("predict", "probability_1", loaded.probabilities(frames).max()),
            ("embed", "embedding", loaded.embedding(frames)),
        ):
            found = []
            for kind, source in {"audio": table, "features": stored}.items():
                out = inputs.work / f"{name}-{kind}-{count}.parquet"
                print(f"  {name} from {kind}: {command(name, model, source, '--out', out):.1f} s")
                found.append(pq.read_table(out)[column].to_pylist())
            check("    the last row from audio", found[0][-1], expected, 1e-3)
            check("    every row from features", found[1], found[0], 1e-3)


def waits(inputs):
    """Jobs so small that start-up is much of their time, by each way of starting them."""
    brief = ["pretrain", inputs.features, "--layers", 100, "--iterations", 5]
    jobs = {
        "extract, 10 MP3s": ["extract", inputs.table(10)],
        "a brief pretrain": brief,
        "the same on Ray Train (--workers 1)": [*brief, "--workers", 1],
        "finetune": ["finetune", inputs.features],
        "evaluate": ["evaluate", inputs.features],
        "evaluate scattering-svm": ["evaluate", inputs.features, "--method", "scattering-svm"],
        "audit": ["audit", inputs.features],
        "a brief sweep": ["sweep", *brief[1:]],
    }
    for number, (name, words) in enumerate(jobs.items()):
        print(f"{name}: {command(*words, '--out', inputs.work / f'wait-{number}'):.1f} s")
    with Head(inputs.work) as head:
        words = ["--", "jobs/pretrain.py", *brief[1:], "--out", inputs.work / "submitted"]
        words += ["--cache", inputs.work / "cache"]  # the head's config file names one in S3
        taken = timed(lambda: finish(submit(*words, env=head.environment)))[0]
    print(f"a brief pretrain by `ray job submit`: {taken:.1f} s")
