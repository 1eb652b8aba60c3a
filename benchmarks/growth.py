"""Rows of `benchmarks.speed` that time one job at two sizes, ten times apart."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.clocks import timed
from benchmarks.measure import command
from genre_ray import Splitting, TrackClassifier, Training
from genre_ray.classifiers.methods import METHODS
from genre_ray.classifiers.task import HeldOut
from genre_ray.evaluation import report
from genre_ray.evaluation.splits import labelled
from genre_ray.evaluation.summary import summary
from genre_ray.threads import compute_threads

_SHAPES = {"scattering": (81, 747), "spectrum": (1292, 513), "mfcc": (1292, 60)}  # of 30 s


def _tenfold(name, seconds_for, count, *, warm_up=0):
    if warm_up:
        seconds_for(warm_up)
    small, large = seconds_for(count), seconds_for(10 * count)
    print(
        f"{name}: {small:.2f} s at {count:,}, {large:.2f} s at {10 * count:,}: {large / small:.1f}×"
    )


def catalog(inputs):
    def seconds_for(count):
        rows = (f"{n % 100}/{n}.mp3,genre {n % 20},artist {n // 10}" for n in range(count))
        (inputs.work / "big.csv").write_text("\n".join(["path,genre,artist", *rows]))
        (inputs.work / "0").mkdir(exist_ok=True)
        (inputs.work / "0" / "0.mp3").touch()  # `catalog` fails if no location exists
        return command("catalog", inputs.work / "big.csv", "--out", inputs.work / "big.parquet")

    _tenfold("catalog", seconds_for, 80_000)


def _tracks(count):
    """20 genres, and four tracks an artist on average."""
    names, artists = np.arange(count), np.random.default_rng(0).integers(count // 4, size=count)
    columns = dict.fromkeys(["id", "location", "audio_hash", "title"], names)
    columns |= {"artist": artists, "genre": artists % 20}
    unknown = dict.fromkeys(
        ["starts", "duration", "source_size", "file_properties"], pa.nulls(count)
    )
    return pa.table({name: values.astype(str) for name, values in columns.items()} | unknown)


def reporting(inputs):
    def folding(count):
        tracks = _tracks(count)
        return timed(lambda: labelled(tracks, "genre", Splitting()).folds())[0]

    def writing(count):
        data = labelled(_tracks(count), "genre", Splitting())
        shares = np.random.default_rng(0).dirichlet(np.ones(20), count)
        positions, curves = np.arange(count), [[{"loss": 1 / n} for n in range(1, 30)]] * 10
        held_out = HeldOut(
            positions, positions % 10, data.targets, data.groups, shares, None, curves, 0
        )
        settings = {"pretraining": None}
        folds, failures = data.folds(), data.tracks[:0]

        def write():
            scores = summary(data, folds, held_out, Training(), [])
            scores |= {"failed": 0, "settings": settings}
            report.write_results(str(inputs.work), scores, data, held_out, failures)

        return timed(write)[0]

    _tenfold("ten folds by artist", folding, 8000)
    _tenfold("metrics and the report", writing, 8000, warm_up=800)


@compute_threads()
def methods(_):
    """Fitting, with 3 epochs where there are any, and labelling a tenth as many tracks."""

    def seconds_for(method, count):
        random, shape = np.random.default_rng(0), _SHAPES[METHODS[method].default_features]
        labels = np.arange(count) % 10
        centers = 0.1 * random.standard_normal((10, shape[1]), np.float32)
        tracks = [centers[label] + random.standard_normal(shape, np.float32) for label in labels]
        options = {"epochs": 3} if "epochs" in METHODS[method].model_fields else {}
        classifier = TrackClassifier(method, options=options)
        return timed(lambda: classifier.fit(tracks, labels).predict(tracks[::10]))[0]

    for method in METHODS.names():
        _tenfold(method, partial(seconds_for, method), 100, warm_up=20)
