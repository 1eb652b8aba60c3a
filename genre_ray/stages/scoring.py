"""`evaluate --model`: a saved model on a labelled set. Nothing is trained."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from genre_ray import storage
from genre_ray.classifiers.methods import Training
from genre_ray.classifiers.task import HeldOut
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import report
from genre_ray.evaluation.groups import copy_groups, is_among
from genre_ray.evaluation.labels import IN_FILES, with_labels
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import Fold, Labelled, labelled_for
from genre_ray.evaluation.summary import summary
from genre_ray.features.recordings import Recordings
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Track
from genre_ray.inference.heard import Heard, hashed_artists
from genre_ray.inference.model import Model, load_model, model_folder
from genre_ray.stages.extract import features_of
from genre_ray.stages.inputs import stored_settings
from genre_ray.stages.recordings import recordings_of
from genre_ray.stages.stored_rows import stored_rows
from genre_ray.stages.workspace import Workspace
from genre_ray.wording import measured


def score_model(
    uri: storage.Uri, source: storage.Uri, space: Workspace, label: str | None, splitting: Splitting
) -> dict[str, Any]:
    """`label` is the column that holds the truth, if not the one that the model learned."""
    model = load_model(uri)
    training = Training(**model.record["training"] | ({"label": label} if label else {}))
    task, choice = model.classifier.task, training.tag_choice
    if task.is_exclusive != (choice is None):
        raise GenreRayError(f"{uri} gives one label a track, and --label {label} has several")
    space.check_replaces(training, task.classes)
    like = Extraction(**model.extraction.shaping()) if stored_settings(source) else model.extraction

    def check(catalog: Any) -> None:
        if training.label.lower() not in IN_FILES:
            with_labels(catalog, training.label.lower(), choice, [])

    features = features_of(source, like, space, check=check)
    recordings = recordings_of(features, space)
    copies = copy_groups(recordings)
    data = labelled_for(task, features.tracks, training.label, splitting, choice, copies)
    rows = pc.index_in(data.tracks["id"], features.tracks["id"]).to_numpy()
    tested = replace(features, index=features.tracks.take(rows))
    folder = storage.join(space.cache, "scores", model.id)
    shares = np.concatenate(stored_rows(partial(_shares, model), tested, folder, space.resources))
    own, every = model.classifier.thresholds, np.arange(len(rows))
    thresholds = None if own is None else own[None]
    held_out = HeldOut(
        every, 0 * every, data.targets, data.groups, shares.astype(float), None, [], 0, thresholds
    )

    heard = Heard.load(model_folder(uri), model.id)
    overlap, note = _overlap(heard, recordings, rows, data, held_out)
    results: dict[str, Any] = summary(data, _folds_for_accidents(data), held_out, training, []) | {
        "split": "model",
        "split_description": f"model {model.id}",
        "trained_on": overlap,
        "failed": len(features.failures),
        "settings": {"features": features.settings.model_dump(mode="json")}
        | {name: model.record[name] for name in ("training", "pretraining")},
    }
    results["notes"].insert(0, note)
    report.write_results(space.root, results, data, held_out, features.failures)
    return results


def _shares(model: Model, track: Track) -> np.ndarray:
    return model.probabilities(np.stack(track.excerpts))[None]


def _folds_for_accidents(data: Labelled) -> list[Fold]:
    with suppress(GenreRayError):  # one class, or too few tracks
        return replace(data, splitting=Splitting(split="random")).folds()
    return []


def _overlap(
    heard: Heard | None, recordings: Recordings, rows: np.ndarray, data: Labelled, scored: HeldOut
) -> tuple[dict[str, Any] | None, str]:
    """How much of the set the model was trained on, as metrics.json has it and in words."""
    if heard is None:
        return None, (
            "This model does not record its training tracks, so some of these may be among them."
            " That would overstate its score."
        )
    files = set(heard.recordings.files)
    is_same = np.array([file in files for file in recordings.files])[rows]
    is_heard = is_among(recordings, heard.recordings)[rows]
    known = [own & heard.artists for own in hashed_artists(data.tracks["artist"].to_pylist())]
    is_by_known = np.array([bool(own) for own in known])
    is_new = ~is_heard & ~is_by_known
    merit = data.task.merit
    found: dict[str, Any] = {
        "tracks": int(is_same.sum()),
        "copies": int((is_heard & ~is_same).sum()),
        "artists": len(set(filter(None, known))),
        "tracks_by_those_artists": int(is_by_known.sum()),
        "new_tracks": int(is_new.sum()),
        "score_on_new_tracks": None,
    }
    if is_new.any() and np.isfinite(
        score := merit(scored.probabilities[is_new], data.targets[is_new])
    ):
        found["score_on_new_tracks"] = score
    if is_new.all():
        return (
            found,
            "The model was trained on none of these recordings, nor on their known artists.",
        )
    note = (
        f"The model was trained on {found['tracks']:,} of these tracks, on copies of"
        f" {found['copies']:,} more, and on {found['artists']:,} of their artists. That overstates"
        " its score"
    )
    if is_new.any():
        rest = measured(data.task.measure, found["score_on_new_tracks"])
        note += f": the {is_new.sum():,} other tracks get {rest}"
    return found, f"{note}."
