"""Scattering, and the papers' pre-training and fine-tuning, against their references."""

from contextlib import suppress

import numpy as np
import torch

from benchmarks import peers
from benchmarks.gpu.checks import check, product_rate, seconds, waits
from genre_ray import Extraction, Pretraining, Training
from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.encoders.autoencoder import Data, initial_weights, sparse_objective
from genre_ray.features.layout import Layout
from genre_ray.features.scattering.transform import Scattering
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.examples import Examples, Neighbours
from genre_ray.training.lbfgs import Lbfgs
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from tests.reference_scattering import scatter

SPARSE = Pretraining().chosen
TASK = SingleLabel(list("0123456789"))


def random_tracks(count, frames=81, width=747):
    random = np.random.default_rng(0)
    labels = np.arange(count) % 10
    centers = 0.2 * random.standard_normal((10, width), np.float32)
    arrays = [
        centers[label] + random.standard_normal((frames, width), np.float32) for label in labels
    ]
    return TrackFrames.of_arrays(arrays, Layout(width, 1))


def labels_of(tracks):
    return np.arange(len(tracks)) % 10


def papers_network(tracks, workers, *, method="sae-dnn", **settings):
    network = Training(method=method, patience=0, **settings).build(TASK, tracks.layout)
    labels, nothing_held = labels_of(tracks), np.zeros(len(tracks), bool)
    network.fit(TrainingSet(tracks, labels, nothing_held, labels, Checkpointer(workers)))
    return network


def scattering(device, is_small):
    clips = 1 if is_small else 32
    waveform = np.random.default_rng(0).standard_normal(16384, np.float32)
    ours = Scattering(log=False)(torch.from_numpy(waveform).to(device))
    check("scattering", ours, scatter(waveform)[0], 0.005)
    batch, transform = torch.randn(clips, 661500, device=device), Scattering()
    each = seconds(lambda: transform(batch), device) / clips
    print(f"  {1000 * each:.2f} ms a 30 s clip, in batches of {clips}")
    clip, extractor = batch[0].cpu().numpy(), Extraction().chosen
    alone = seconds(lambda: extractor.transform(clip, device), device, rounds=9)
    print(f"  {1000 * alone:.2f} ms for one, from and to the host")
    with suppress(ImportError):
        theirs = peers.kymatio(661500).to(device)
        ratio = seconds(lambda: theirs(batch), device, rounds=1) / clips / each
        print(f"  {ratio:.1f}× kymatio")


def pretraining(device, is_small):
    tracks = random_tracks(10 if is_small else 2500)
    size = 512 if is_small else 4096 if device == "cpu" else 8192
    workers = Workers(device=device)
    dtype = workers.dtype("auto")
    examples = Examples(tracks, Neighbours(), workers, prepare=lambda values: values.to(dtype))
    data = Data(examples.chunks, examples.count, 747, dtype)
    flat = initial_weights(747, 1000, 0).to(device)
    values = torch.from_numpy(np.concatenate(tracks.sources)).to(device)
    gradient = sparse_objective(flat, data, SPARSE, workers).gradient
    check(
        f"the {dtype} gradient", gradient, peers.autograd_objective(flat, values, SPARSE)[1], 0.02
    )
    optimizer = Lbfgs(
        lambda at: sparse_objective(at, data, SPARSE, workers), {"point": flat}, noise=1e-4
    )
    step = seconds(optimizer.step, device, rounds=5)
    share = 10 * examples.count * 747_000 / step / product_rate(device, dtype, size)
    print(
        f"  {step:.3f} s an L-BFGS iteration on {examples.count:,} frames:"
        f" {share:.0%} of the product rate"
    )


def fine_tuning(device, is_small):
    tracks = random_tracks(10 if is_small else 2500)
    few = tracks.take(np.arange(10))
    ours, expected = (
        papers_network(few, Workers(device=where), epochs=2, precision=precision).output.weight
        for where, precision in ((device, "auto"), ("cpu", "float32"))
    )
    check("fine-tuning", ours, expected, 0.01)

    def train(epochs=1):
        return papers_network(tracks, Workers(device=device), epochs=epochs)

    epoch = seconds(train, device, rounds=1)
    each = waits(lambda: train(2), device) - waits(train, device)
    print(f"  {epoch:.2f} s an epoch of {tracks.lengths.sum():,} frames, which waits {each} times")
