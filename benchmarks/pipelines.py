"""Rows of `benchmarks.speed` from audio to a model, and with the encoders that it can have."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch.utils.flop_counter import FlopCounterMode

import genre_ray
from benchmarks.clocks import side_by_side, timed
from benchmarks.commands import pool_rate
from benchmarks.gpu.checks import product_rate
from benchmarks.gpu.encoders import music, pretrained
from benchmarks.measure import command
from benchmarks.peers import transformers_example
from genre_ray.threads import training_threads
from genre_ray.training.workers import Workers

_ENCODER = "openai/whisper-base"
_PEERS_SONGS = 20  # a core

_example = cache(transformers_example)


def songs(inputs):
    """The peer embeds a sample, less its start-up, and cross-validates as many vectors as ours."""
    count = inputs.tracks // 10
    ours = command("run", inputs.table(count), "--out", out := inputs.work / "run")
    print(f"run, {count:,} songs: {ours:.0f} s ({_stages(out)})")
    if not inputs.musicnn:
        print("  give --musicnn for its peer")
        return
    python, model = inputs.musicnn
    words = [python, Path(__file__).with_name("musicnn.py"), model, inputs.table(_PEERS_SONGS)]
    alone = os.environ | dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1")

    def embedded(core):
        file = inputs.work / f"musicnn-{core}.npz"
        subprocess.run([*words, file], env=alone, check=True, capture_output=True)
        return np.load(file)

    with ThreadPoolExecutor() as pool:
        parts = list(pool.map(embedded, range(os.cpu_count())))
    theirs = count / sum(1 / part["cpu_seconds"] for part in parts)
    vectors, labels = np.resize(parts[0]["embeddings"], (count, 200)), np.arange(count) % 5
    svm = make_pipeline(StandardScaler(), SVC(C=3))
    theirs += timed(lambda: cross_val_score(svm, vectors, labels, cv=10))[0]
    print(f"  musicnn and scikit-learn: {theirs:.0f} s: {theirs / ours:.1f}×")


def unlabelled(inputs):
    out = inputs.work / "unlabelled"
    taken = command("run", inputs.labelled, "--unlabelled", inputs.unlabelled, "--out", out)
    headline = json.loads((out / "metrics.json").read_text())["headline"]
    print(f"run --unlabelled: {taken:.0f} s ({_stages(out)}); {headline}")


def _stages(out):
    seconds = json.loads((out / "metrics.json").read_text())["seconds"]
    return ", ".join(f"{name} {taken:.0f}" for name, taken in seconds.items())


@training_threads(None)
def convolution(_):
    """Passes after the first, with their shuffling and augmentation."""
    train = partial(pretrained, music(128), "cpu", objective="distil")
    with FlopCounterMode(display=False) as once:
        train(passes=1)
    with FlopCounterMode(display=False) as twice:
        train(passes=2)
    _, *later = train(passes=6).histories[0]
    seconds, examples = np.median([[e["seconds"], e["examples_per_second"]] for e in later], 0)
    rate = (twice.get_total_flops() - once.get_total_flops()) / seconds
    share = rate / product_rate("cpu", Workers().dtype("auto"))
    print(
        f"the convolutional encoder: {examples:.0f} examples/s, {rate / 1e9:.0f} GFLOP/s:"
        f" {share:.0%} of the product rate"
    )


def distilled(inputs):
    """What an encoder adds to labelling. That is the same whatever it has learned."""
    encoder, model = inputs.work / "encoder", inputs.work / "encoded"
    brief = ["--objective", "contrastive", "--passes", 1]
    command("pretrain", inputs.features, *brief, "--out", encoder)
    brief = ["--encoder", encoder, "--epochs", 1, "--no-score"]
    command("finetune", inputs.features, *brief, "--out", model)
    some = inputs.songs[:20]
    each = (partial(genre_ray.load_model(own).predict, some) for own in (model, inputs.model))
    ours, plain = 1000 * np.divide(side_by_side(*each, rounds=5), len(some))
    print(
        f"predict with an encoder: {ours:.0f} ms a song; without {plain:.0f}: {ours / plain:.2f}×"
    )


def _theirs(excerpt):
    import librosa

    waveform, _ = librosa.load(excerpt[0], sr=16_000, offset=excerpt[1], duration=30)
    return len(_example(_ENCODER, torch.float32)(waveform))


def pretrained_features(inputs):
    count = inputs.tracks // 50
    words = ["extract", inputs.table(count), "--features", f"hf:{_ENCODER}"]
    theirs = pool_rate(_theirs, inputs.excerpts(10 * os.cpu_count()))
    print(f"the example of {_ENCODER} in a pool: {theirs:.2f} tracks/s")
    for name, layers in {"default layers": [], "all": ["--hf-layers", "0,1,2,3,4,5,6"]}.items():
        ours = count / command(*words, *layers, "--out", inputs.work / name)
        print(f"  extract, {count:,} MP3s, {name}: {ours:.2f} tracks/s: {ours / theirs:.1f}×")
