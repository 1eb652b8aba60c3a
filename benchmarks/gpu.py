"""Checks and times scattering, pre-training and fine-tuning on a GPU.

    python -m benchmarks.gpu [--device cuda] [--small]

It needs torch, numpy and scipy alone, and uses kymatio as the peer if that is installed.
"""

import argparse
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks import peers
from benchmarks.clocks import side_by_side
from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.frame_network import FrameNetwork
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

# Stand-ins for the settings classes, which need pydantic.
SPARSE = SimpleNamespace(rho=0.1, beta=3.0, weight_decay=3e-3)
PAPER = {
    "layers": (1000, 747),
    "context": 1,
    "patience": 0,
    "batch": 80,
    "rate": 0.03,
    "momentum": 0.5,
    "decay": 1e-4,
    "dropout": 0,
}
TASK = SingleLabel(list("0123456789"))


def check(name, ours, expected, limit):
    ours, expected = (torch.as_tensor(values).cpu().double() for values in (ours, expected))
    error = float((ours - expected).norm() / expected.norm())
    if not error < limit:
        raise SystemExit(f"{name} is {error:.2%} from its reference; the limit is {limit:.2%}")
    print(f"{name} agrees with its reference to {error:.3%}")


def seconds(action, device, rounds=3):
    synchronise = torch.cuda.synchronize if device != "cpu" else lambda: None
    return side_by_side(lambda: (action(), synchronise()), rounds=rounds)[0]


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


def papers_network(tracks, workers, *, epochs, precision="auto", recipe=PAPER):
    own = {"epochs": epochs, "precision": precision, "seed": 0, "schedule": "constant"}
    network = FrameNetwork(TASK, tracks.layout, SimpleNamespace(**recipe | own))
    labels, nothing_held = labels_of(tracks), np.zeros(len(tracks), bool)
    network.fit(TrainingSet(tracks, labels, nothing_held, labels, Checkpointer(workers)))
    return network


def product_rate(device, dtype, size=4096):
    matrix = torch.randn(size, size, device=device).to(dtype)
    return 2 * size**3 / seconds(lambda: matrix @ matrix, device)


def scattering(device, clips):
    waveform = np.random.default_rng(0).standard_normal(16384, np.float32)
    ours = Scattering(log=False)(torch.from_numpy(waveform).to(device))
    check("scattering", ours, scatter(waveform)[0], 0.005)
    batch, transform = torch.randn(clips, 661500, device=device), Scattering()
    each = seconds(lambda: transform(batch), device) / clips
    print(f"  {1000 * each:.2f} ms a 30 s clip, in batches of {clips}")
    with suppress(ImportError):
        theirs = peers.kymatio(661500).to(device)
        ratio = seconds(lambda: theirs(batch), device, rounds=1) / clips / each
        print(f"  {ratio:.1f}× kymatio")


def pretraining(device, tracks, size):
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


def fine_tuning(device, tracks):
    few = tracks.take(np.arange(10))
    ours, expected = (
        papers_network(few, Workers(device=where), epochs=2, precision=precision).output.weight
        for where, precision in ((device, "auto"), ("cpu", "float32"))
    )
    check("fine-tuning", ours, expected, 0.01)
    epoch = seconds(
        lambda: papers_network(tracks, Workers(device=device), epochs=1), device, rounds=1
    )
    print(f"  {epoch:.2f} s an epoch of {tracks.lengths.sum():,} frames")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    device = options.device
    print(torch.cuda.get_device_name(device) if device != "cpu" else "CPU", torch.__version__)
    tracks = random_tracks(10 if options.small else 2500)
    scattering(device, 1 if options.small else 32)
    pretraining(device, tracks, 512 if options.small else 8192)
    fine_tuning(device, tracks)


if __name__ == "__main__":
    main()
