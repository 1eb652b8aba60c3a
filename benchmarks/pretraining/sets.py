"""Feature sets as collections, on the folds that `genre-ray evaluate` would use."""

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.pretraining.trials import Collection
from genre_ray import Splitting, Training
from genre_ray.evaluation.groups import copy_groups
from genre_ray.evaluation.splits import labelled
from genre_ray.features.recordings import Recordings
from genre_ray.training.tracks import TrackFrames


def frames_of(features, table):
    return TrackFrames.of_set(features).take(
        pc.index_in(table["id"], features.tracks["id"]).to_numpy()
    )


def collection_of(features, copies, *, is_labelled=True):
    """And its rows of the index. It is scored on genres if every track has one, or else on tags."""
    if not is_labelled:
        return Collection(TrackFrames.of_set(features), copies), features.tracks
    training = Training(label="tags" if features.tracks["genre"].null_count else "genre")
    data = labelled(
        features.tracks, training.label, Splitting(), choice=training.tag_choice, copies=copies
    )
    tracks, copies = frames_of(features, data.tracks), data.tracks["_copy"].to_numpy()
    folds = [tuple(fold) for fold in data.folds()]
    return Collection(tracks, copies, data.task, data.targets, data.groups, folds), data.tracks


def copies_among(sets):
    """A number for each track of all the sets in turn."""
    sketches = []
    for features in sets:
        sketch = features.settings.chosen.sketch
        sketches += TrackFrames.of_set(features).mapped(lambda track, s=sketch: [*map(s, track)])
    rows = pa.concat_tables(each.tracks.select(["location", "audio_hash"]) for each in sets)
    return copy_groups(Recordings.of(rows, sketches))
