"""Tags against one label, on generated features: the CPU time and peak memory of `finetune`.

    python -m benchmarks.tags_scale WORK [--tracks 5500 55000] [--tags 200]

Each run is a fresh process without Ray. It trains for 5 epochs on a given split and scores its
test part. The tracks are short and narrow, so that the tags weigh more than they would in practice.
"""

import argparse
import math
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.special import expit

import genre_ray
from genre_ray.corpus.catalog import SCHEMA
from genre_ray.execution import placement
from genre_ray.features import feature_set
from genre_ray.features.shards import TRACKS_PER_SHARD, write_shard
from genre_ray.features.tracks import Track, TrackRecord

_FRAMES, _TRAITS, _GENRES = 16, 16, 10


def generate(root, count, tags):
    """Frames, genre and tags all follow from a few traits, half of which are the artist's."""
    random, settings = np.random.default_rng(0), genre_ray.Extraction(features="mfcc")
    mixing = random.normal(size=(_TRAITS, settings.chosen.layout.width))
    pulls, levels = 0.3 * random.normal(size=(_TRAITS, tags)), -2.5 - np.log1p(np.arange(tags) / 3)
    artists = random.integers(count // 15, size=count)
    traits = random.normal(size=(count, _TRAITS)) + random.normal(size=(count, _TRAITS))[artists]
    traits /= 2**0.5

    def track(number):
        frames = traits[number] @ mixing + 4 * random.normal(size=(_FRAMES, mixing.shape[1]))
        name = f"{number:024x}"  # also serves as its hash
        record = TrackRecord(name, name, audio_hash=name, starts=[0], frames=_FRAMES)
        return Track(record, [frames])

    def labels(number):
        has = random.random(tags) < expit(traits[number] @ pulls + levels)
        has[random.integers(tags)] |= not has.any()
        return {
            "location": f"{number}.mp3",
            "artist": f"artist {artists[number]}",
            "genre": f"genre {traits[number, :_GENRES].argmax()}",
            "tags": [f"style---{tag}" for tag in np.flatnonzero(has)],
            "split": ["test", "validation", "train", "train", "train"][artists[number] % 5],
        }

    feature_set.begin(root, settings)
    rows = []
    for first in range(0, count, TRACKS_PER_SHARD):
        numbers = range(count)[first : first + TRACKS_PER_SHARD]
        for number, record in zip(numbers, write_shard(root, map(track, numbers)), strict=True):
            del record["request"]
            rows.append(dict.fromkeys(SCHEMA.names) | labels(number) | record)
    feature_set.publish(root, rows)


def finetune(source, out, label, method):
    placement.RAY_PAYS_FROM_SECONDS = math.inf
    training, started = genre_ray.Training(method=method, label=label), time.process_time()
    if "epochs" in type(training.chosen).model_fields:
        training = training.with_(epochs=5, patience=5)
    model = genre_ray.finetune(source, out=out, training=training)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return time.process_time() - started, gigabytes, model.record["score"]["headline"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--tracks", type=int, nargs="+", default=[5500, 55_000])
    parser.add_argument("--tags", type=int, default=200)
    parser.add_argument("--method", default="texture-net")
    options = parser.parse_args()
    options.work.mkdir()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for count in options.tracks:
            source = str(options.work.absolute() / str(count))
            fresh.submit(generate, source, count, options.tags).result()
            for label in ("genre", "tags"):
                run = fresh.submit(finetune, source, f"{source}-{label}", label, options.method)
                seconds, gigabytes, score = run.result()
                print(
                    f"{count:,}, {label}: {seconds:.0f} s, {gigabytes:.2f} GB; {score}", flush=True
                )


if __name__ == "__main__":
    main()
