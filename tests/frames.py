"""Frames with known content, and workers to train on them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from genre_ray import Layout, Training
from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.multi_label import MultiLabel
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers

LAYOUT = Layout(24, 512 / 22050, range(1, 17))


def clustered(count=70, classes=3, seed=0, *, labels=None, spread=1.0):
    """Tracks of uneven length whose frames lie around their class's centre, in a few dimensions."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes if labels is None else labels
    mixing = random.normal(size=(6, LAYOUT.width))
    centers = spread * random.normal(size=(labels.max() + 1, 6))
    arrays = [
        (centers[label] + random.normal(size=(random.integers(5, 30), 6))) @ mixing + 3
        for label in labels
    ]
    return training_set([array + 0.1 * random.normal(size=array.shape) for array in arrays], labels)


def tagged(count=150, seed=0):
    """Each of four tags, from rare to common, moves a track's frames in a direction of its own."""
    random = np.random.default_rng(seed)
    tags = random.random((count, 4)) < [0.15, 0.3, 0.4, 0.6]
    tags[~tags.any(1), 3] = True
    centers = tags @ random.normal(size=(4, LAYOUT.width))
    arrays = [own + random.normal(size=(random.integers(5, 30), LAYOUT.width)) for own in centers]
    return training_set(arrays, tags)


def training_set(arrays, targets, layout=LAYOUT):
    every = np.arange(len(arrays))
    return TrainingSet(TrackFrames.of_arrays(arrays, layout), targets, every % 7 == 0, every)


def task_of(data):
    if data.targets.ndim == 2:
        return MultiLabel([str(number) for number in range(data.targets.shape[1])])
    return SingleLabel([str(number) for number in range(data.targets.max() + 1)])


def built(data, method="sae-dnn", encoder=None, **options):
    training = Training(method=method, precision="float32", **options)
    return training.build(task_of(data), data.tracks.layout, encoder)


def fitted(data, method="sae-dnn", *, checkpointer=None, **options):
    classifier = built(data, method, **options)
    classifier.fit(replace(data, checkpointer=checkpointer or Checkpointer()))
    return classifier


def probabilities(classifier, data):
    return np.stack([scores.probabilities for scores in data.tracks.mapped(classifier.scores)])


def on_workers(size, work):
    """Each worker's result of `work`, on threads that all-reduce through memory."""
    barrier, offered = threading.Barrier(size, timeout=60), [None] * size

    def member(rank):
        def reduce(tensor):
            offered[rank] = tensor.clone()
            barrier.wait()
            tensor.copy_(sum(offered))
            barrier.wait()

        return work(Workers(rank, size, reduce if size > 1 else None))

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(member, range(size)))
