"""One worker against two, each on one thread; and the times that `Workload` expects of GPUs.

python -m benchmarks.workers [--estimates]
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch

from benchmarks.gpu import encoders
from genre_ray import Pretraining, Training
from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.encoders.cache import EncoderCache
from genre_ray.threads import training_threads
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers

TRACKS = 128
STAGES = {
    "pretrain, L-BFGS": (Pretraining(layers=1000), {"iterations": 4}),
    "pretrain, Adam": (Pretraining(layers=1000, optimizer="adam"), {"passes": 3}),
    "pretrain, contrastive": (Pretraining(objective="contrastive"), {"passes": 3}),
    "finetune": (Training(), {"epochs": 3, "patience": 0, "svm_share": 0}),
    "finetune, sae-dnn": (Training(method="sae-dnn"), {"epochs": 2, "patience": 0}),
}


def history_of(recipe, tracks, workers):
    if isinstance(recipe, Pretraining):
        return EncoderCache().trained(recipe.chosen, tracks, workers).histories[0]
    every, checkpointer = np.arange(len(tracks)), Checkpointer(workers)
    classifier = recipe.build(SingleLabel(list("0123")), tracks.layout)
    classifier.fit(TrainingSet(tracks, every % 4, every < 0, every, checkpointer))
    return checkpointer.history


def member(rank, size, rendezvous, tracks):
    """For each stage, the seconds of a pass after the first."""
    torch.distributed.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=size)
    workers = Workers(rank, size, torch.distributed.all_reduce if size > 1 else None)
    with training_threads(1):
        clip = np.random.default_rng(0).standard_normal(661_500, np.float32)
        encoders.SCATTERING.transform(clip)
        torch.distributed.barrier()
        start = time.perf_counter()
        for _ in range(TRACKS // size):
            encoders.SCATTERING.transform(clip)
        found = {"scattering": time.perf_counter() - start}
        for name, (recipe, brief) in STAGES.items():
            _, *later = history_of(recipe.with_(**brief), tracks, workers)
            found[name] = np.median([entry["seconds"] for entry in later])
    return found


def measure():
    tracks, times = encoders.music(TRACKS), []
    for size in (1, 2):
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(size, get_context("spawn")) as pool,
        ):
            running = [pool.submit(member, n, size, f"{folder}/store", tracks) for n in range(size)]
            times.append(running[0].result())
    for name, one in times[0].items():
        cells = [name, f"{one:.2f} s", f"{times[1][name]:.2f} s", f"{one / times[1][name]:.2f}×"]
        if name in STAGES:
            (phase,) = STAGES[name][0].chosen.workload(tracks)
            cells += [
                f"{phase.step_bytes / 1e6:.1f} MB",
                f"{phase.batch * phase.operations / 1e9:.1f}",
            ]
        print(f"| {' | '.join(cells)} |")


def estimate():
    for count in (80_000, 1_000_000):
        each = np.ones(count, int)
        tracks = TrackFrames([], encoders.SCATTERING.layout, 0 * each, 0 * each, 81 * each, each)
        for name, (recipe, _) in STAGES.items():
            load = recipe.sized_for(tracks).chosen.workload(tracks)
            chosen = [load.best_gpus(most) for most in (1, 4, 32)]
            cells = (f"{load.seconds(gpus) / 60:,.0f} ({gpus})" for gpus in chosen)
            print(f"| {count:,} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    estimate() if "--estimates" in sys.argv else measure()
