"""Training on the 80,000-track set that `benchmarks.scale` left in WORK: time and peak memory.

    python -m benchmarks.training_scale WORK

Each case is a whole command on the first shards of that set, read from S3.
"""

import argparse
import json
import statistics
import sys
import uuid
from pathlib import Path

import pyarrow.compute as pc

from benchmarks.measure import run_command
from genre_ray import storage
from genre_ray.corpus.tables import write_table
from genre_ray.features.feature_set import FORMAT, INDEX, FeatureSet
from tests.s3_server import BUCKET, S3Server

ROOT = f"s3://{BUCKET}"
LBFGS = "pretrain --layers 1000 --iterations 10"
CASES = {
    "lbfgs-small": (988, LBFGS),  # about 80,000 frames
    "lbfgs-paper": (9915, LBFGS),  # about the paper's 802,925
    "adam": (80_000, "pretrain --layers 1000 --optimizer adam --passes 1 --memory-gb 1"),
    "default-small": (1000, "finetune --no-score --epochs 5"),
    "default": (10_000, "finetune --no-score --epochs 5"),
}


def subset(whole, count):
    """Make the bucket's root a feature set of some of the shards below it."""
    index = whole.tracks.sort_by("shard").slice(0, count)
    shards = pc.binary_join_element_wise("features-80000", index["shard"], "/")
    index = index.set_column(index.column_names.index("shard"), "shard", shards)
    write_table(index, f"{ROOT}/{INDEX}")
    storage.write(FORMAT.uri(ROOT), storage.read(FORMAT.uri(whole.uri)))
    return pc.sum(index["frames"]).as_py()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cases", nargs="+", default=list(CASES))
    options = parser.parse_args()
    with S3Server(options.work.absolute(), volume_megabytes=1024):
        whole = FeatureSet.open(f"s3://{BUCKET}/features-80000")
        for name in options.cases:
            count, words = CASES[name]
            folder = f"s3://{BUCKET}/{uuid.uuid4().hex}"
            frames = subset(whole, count)
            run = run_command(
                sys.executable, "-m", "genre_ray", *words.split(), ROOT, "--out", f"{folder}/out"
            )
            kind = "encoder" if words.startswith("pretrain") else "model"
            manifest = json.loads(storage.read(f"{folder}/out/{kind}.json"))
            history = manifest.get("history") or manifest["histories"][0]
            step = statistics.median(entry["seconds"] for entry in history)
            print(
                f"{name}: {frames:,} frames, {step:.2f} s a step, {run.seconds:.0f} s in all,"
                f" worker {run.largest_gb:.2f} GB, everything {run.peak_gb:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
