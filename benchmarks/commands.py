"""Rows of `benchmarks.speed` that time a whole command, Ray's start-up included."""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, cached_property
from multiprocessing import get_context

import numpy as np
import torch

import genre_ray
from benchmarks import peers
from benchmarks.clocks import side_by_side, timed
from benchmarks.gpu import check
from genre_ray import storage
from genre_ray.features.shards import as_matrix
from genre_ray.workflows.demonstration import write_music
from genre_ray.workflows.synthetic import STYLES, compose
from tests.s3_server import BUCKET, S3Server
from tests.signals import encode


def command(*words):
    line = [sys.executable, "-m", "genre_ray", *map(str, words)]
    return timed(lambda: subprocess.run(line, check=True, capture_output=True))[0]


class Inputs:
    def __init__(self, work, folder, tracks):
        self.work, self._folder, self.tracks = work, folder, tracks

    @cached_property
    def songs(self):
        if self._folder:
            return sorted(self._folder.absolute().glob("*.mp3"))
        pieces = {s: compose(s, artist=0, piece=0, seconds=180).repeat(2) for s in STYLES}
        return [
            encode(self.work / f"{s}.mp3", w, 44100, "libmp3lame", quality=3)
            for s, w in pieces.items()
        ]

    @cached_property
    def labelled(self):
        """400 generated tracks of 30 s, as features."""
        table = write_music(str(self.work / "music"), artists=range(20), pieces=5, seconds=30)
        command("extract", table, "--out", self.work / "labelled")
        return self.work / "labelled"

    def excerpts(self, count, songs=None):
        """The songs in turn, each time at another offset near the usual one."""
        songs = songs or self.songs
        return [(songs[n % len(songs)], round(20 + 20 * n / count, 4)) for n in range(count)]

    def table(self, count, songs=None):
        rows = (f'"{song}",{offset}' for song, offset in self.excerpts(count, songs))
        (self.work / "tracks.csv").write_text("\n".join(["path,offset", *rows]), encoding="utf-8")
        return self.work / "tracks.csv"


_scattering, _kymatio = cache(genre_ray.Scattering), cache(peers.kymatio)


def _ours(excerpt):
    return _scattering()(genre_ray.load_audio(excerpt[0], offset=excerpt[1], duration=30))


def _theirs(excerpt):
    import librosa

    waveform, _ = librosa.load(excerpt[0], offset=excerpt[1], duration=30)
    return _kymatio(len(waveform))(torch.from_numpy(waveform)).numpy()


def _pool_rate(function, excerpts):
    """Tracks a second once the pool is warm."""
    with ProcessPoolExecutor(None, get_context("spawn"), torch.set_num_threads, [1]) as pool:
        list(pool.map(function, excerpts[: 2 * os.cpu_count()]))
        return len(excerpts) / timed(lambda: list(pool.map(function, excerpts)))[0]


def extract(inputs):
    count = inputs.tracks
    rate = count / command("extract", inputs.table(count), "--out", inputs.work / "features")
    reading, table = timed(lambda: genre_ray.read_features(inputs.work / "features"))
    check("a shard", as_matrix(table.slice(0, 81)).copy(), _ours(inputs.excerpts(count)[0]), 1e-3)
    bare = _pool_rate(_ours, inputs.excerpts(200 * os.cpu_count()))
    usual = _pool_rate(_theirs, inputs.excerpts(5 * os.cpu_count()))
    print(f"extract, {count:,} MP3s: {rate:.1f} tracks/s; read_features then takes {reading:.1f} s")
    print(f"  librosa and kymatio in a pool: {usual:.2f} tracks/s: {rate / usual:.0f}×")
    print(f"  our own functions in a bare pool: {bare:.1f} tracks/s: {rate / bare:.0%}")
    with S3Server(inputs.work / "s3", volume_megabytes=1024):
        uris = [f"s3://{BUCKET}/{number}.mp3" for number in range(len(inputs.songs))]
        for uri, song in zip(uris, inputs.songs, strict=True):
            storage.write(uri, song.read_bytes())
        rate = count / command("extract", inputs.table(count, uris), "--out", f"s3://{BUCKET}/out")
    print(f"  from and to S3, served by the same cores: {rate:.1f} tracks/s: {rate / bare:.0%}")


def evaluate(inputs):
    epochs, out = 5, inputs.work / "evaluation"
    fast = command(
        "evaluate", inputs.labelled, "--out", out, "--method", "sae-dnn", "--epochs", epochs
    )
    table = genre_ray.read_features(inputs.labelled).slice(0, 320 * 81)
    values = torch.tensor(as_matrix(table))
    values = (values - values.mean(0)) / values.std(0)
    labels = torch.from_numpy(np.unique(table["genre"].to_numpy(), return_inverse=True)[1])
    peers.plain_network(values[:80], labels[:80], 4, 1)
    slow = 10 * timed(lambda: peers.plain_network(values, labels, 4, epochs))[0]
    accuracy = json.loads((out / "metrics.json").read_text())["accuracy"]
    print(
        f"evaluate, 10 folds of {epochs} epochs: {fast:.0f} s ({accuracy:.0%} right);"
        f" ten times one plain fold {slow:.0f} s: {slow / fast:.1f}×"
    )


def predict(inputs):
    model = inputs.work / "model"
    command("finetune", inputs.labelled, "--out", model, "--no-score", "--epochs", 2)
    ours, floor = side_by_side(
        lambda: command("predict", model, inputs.songs[0]),
        lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True),
        rounds=3,
    )
    print(
        f"predict, one MP3, cold: {ours:.2f} s; import torch {floor:.2f} s: {ours - floor:+.2f} s"
    )
    count = inputs.tracks // 5
    floor = command("extract", inputs.table(count), "--out", inputs.work / "floor")
    for name in ("predict", "embed"):
        ours = command(name, model, inputs.table(count), "--out", inputs.work / f"{name}.parquet")
        print(f"{name}, {count:,} tracks: {ours:.0f} s; extract {floor:.0f} s: {ours / floor:.2f}×")


def catalog(inputs):
    for count in (80_000, 800_000):
        rows = (f"{n % 100}/{n}.mp3,genre {n % 20},artist {n // 10}" for n in range(count))
        (inputs.work / "big.csv").write_text("\n".join(["path,genre,artist", *rows]))
        taken = command("catalog", inputs.work / "big.csv", "--out", inputs.work / "big.parquet")
        print(f"catalog, {count:,} rows: {taken:.1f} s")
