"""Pre-training on some collections and scoring on another, without Ray."""

import tempfile
from typing import NamedTuple

import numpy as np

from genre_ray import Pretraining, Training
from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.task import Task
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.targets import with_targets
from genre_ray.fingerprints import fingerprint
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.folds import held_out
from genre_ray.training.tracks import TrackFrames

FEW, DRAWS = 5, 3  # labelled tracks a class, and how often they are drawn in each fold


class Collection(NamedTuple):
    """All its arrays have one entry a track."""

    tracks: TrackFrames
    recordings: np.ndarray  # copies share a number, across collections too
    task: Task | None = None
    targets: np.ndarray | None = None
    groups: np.ndarray | None = None
    folds: tuple = ()
    teacher: TrackFrames | None = None


def pretrained(others, tested, clips, workers, cache=None, **settings):
    """On up to `clips` of the others' recordings, of which none occurs in `tested`."""
    recordings = np.concatenate([own.recordings for own in others])
    usable = np.flatnonzero(~np.isin(recordings, tested.recordings))
    chosen = np.random.default_rng(0).permutation(usable)[:clips]

    def joined(parts):
        arrays = [array for part in parts for array in part.mapped(lambda track: track)]
        return TrackFrames.of_arrays([arrays[n] for n in chosen], parts[0].layout)

    tracks = joined([own.tracks for own in others])
    recipe = Pretraining(**settings).sized_for(tracks)
    with tempfile.TemporaryDirectory() as folder:
        if recipe.objective == "distil":
            tracks = with_targets(tracks, joined([own.teacher for own in others]), folder)
        return EncoderCache(cache, fingerprint(recordings[chosen].tolist())).trained(
            recipe.chosen, tracks, workers
        )


def fitted(collection, rest, is_validation, workers, encoder=None, **settings):
    tracks, targets, groups = collection.tracks, collection.targets, collection.groups
    classifier = Training(**settings).build(collection.task, tracks.layout, encoder)
    parts = tracks.take(rest), targets[rest], is_validation, groups[rest]
    classifier.fit(TrainingSet(*parts, Checkpointer(workers), is_kept=False))
    return classifier


def ours(collection, workers, encoder=None, **settings):
    """A learner: (training positions, validation mask, test positions) -> probabilities."""

    def learn(rest, is_validation, test):
        classifier = fitted(collection, rest, is_validation, workers, encoder, **settings)
        return [
            each.probabilities for each in collection.tracks.take(test).mapped(classifier.scores)
        ]

    return learn


def scored(collection, learn, draws=DRAWS):
    """(1 + draws, tracks, classes): from all training labels, then from few. Tags have no draws."""
    task, targets, groups = collection.task, collection.targets, collection.groups
    found = np.zeros((1 + draws * task.is_exclusive, len(targets), len(task.classes)), np.float32)
    for number, (rest, is_validation, test) in enumerate(collection.folds):
        found[0, test] = learn(rest, is_validation, test)
        for draw in range(1, len(found)):
            order = np.random.default_rng([number, draw]).permutation(rest)
            few = np.concatenate([order[targets[order] == c][:FEW] for c in np.unique(targets)])
            found[draw, test] = learn(few, held_out(targets[few], groups[few], seed=0), test)
    return found
