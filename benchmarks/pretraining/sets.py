"""Catalogues as collections, on the folds that `genre-ray evaluate` would use."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import genre_ray
from benchmarks.pretraining.trials import Collection
from genre_ray import Extraction, Splitting, Training
from genre_ray.evaluation.groups import copy_groups
from genre_ray.evaluation.splits import labelled
from genre_ray.features.recordings import Recordings
from genre_ray.training.tracks import TrackFrames

TEACHER = Extraction(features="hf:openai/whisper-base")


def frames_of(source, folder, extraction, ids):
    features = genre_ray.extract(source, out=folder, extraction=extraction)
    return TrackFrames.of_set(features).take(pc.index_in(ids, features.tracks["id"]).to_numpy())


def collections_of(sources, work):
    """And each one's rows of the index. A set with tags is scored on those; a folder on nothing."""
    sets = {
        name: genre_ray.extract(s, out=work / "scattering" / name) for name, s in sources.items()
    }
    copies = np.split(_copies(sets.values()), np.cumsum([len(s.tracks) for s in sets.values()]))
    collections, tables = {}, {}
    for (name, source), own in zip(sources.items(), copies, strict=False):
        table, labels = sets[name].tracks.append_column("_copy", [own]), ()
        if source.endswith(".csv"):
            training = Training(label="tags" if table["genre"].null_count else "genre")
            choice = training.tag_choice
            data = labelled(
                sets[name].tracks, training.label, Splitting(), choice=choice, copies=own
            )
            table, labels = data.tracks, (data.task, data.targets, data.groups)
            labels += ([tuple(fold) for fold in data.folds()],)
        kinds = {"scattering": Extraction(), "teacher": TEACHER}.items()
        frames = (frames_of(source, work / kind / name, e, table["id"]) for kind, e in kinds)
        collections[name] = Collection(*frames, table["_copy"].to_numpy(), *labels)
        tables[name] = table
    return collections, tables


def _copies(sets):
    sketches = [
        own
        for each in sets
        for own in TrackFrames.of_set(each).mapped(
            lambda track, each=each: [*map(each.settings.chosen.sketch, track)]
        )
    ]
    rows = pa.concat_tables(each.tracks.select(["location", "audio_hash"]) for each in sets)
    return copy_groups(Recordings.of(rows, sketches))
