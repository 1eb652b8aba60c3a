"""The teacher's pass over the tracks that an encoder is distilled on."""

import numpy as np
import pyarrow.compute as pc

from genre_ray import progress, storage
from genre_ray.encoders.targets import with_targets
from genre_ray.errors import GenreRayError
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.features.update import Update
from genre_ray.fingerprints import fingerprint
from genre_ray.stages.extract import carry_out
from genre_ray.stages.workspace import Workspace
from genre_ray.training.tracks import TrackFrames

_SAME_START_SECONDS = 0.1


def check_teacher(teacher: str, space: Workspace) -> None:
    """Refuse, before any audio is read, a teacher that cannot be had."""
    if teacher.startswith("hf:"):
        extractor = Extraction(features=teacher).chosen
        extractor.prepare(trust_remote_code=space.resources.trust_remote_code)
    elif not FORMAT.is_at(storage.absolute(teacher)):
        raise GenreRayError(f"--teacher is {teacher!r}: give hf:NAME, or a feature set")


def taught(features: FeatureSet, teacher: str, space: Workspace) -> tuple[TrackFrames, str]:
    """The frames with their targets, and a key that names both."""
    check_teacher(teacher, space)
    is_name = teacher.startswith("hf:")
    heard = _extracted(features, teacher, space) if is_name else FeatureSet.open(teacher)
    own, theirs = _matched(features, heard)
    key = fingerprint(features.fingerprint, heard.fingerprint, own.tolist(), features.uri)
    folder = storage.join(space.cache, "targets", key)
    student = TrackFrames.of_set(features).take(own)
    return with_targets(student, TrackFrames.of_set(heard).take(theirs), folder), key


def _extracted(features: FeatureSet, teacher: str, space: Workspace) -> FeatureSet:
    excerpt = features.settings.model_dump(exclude=set(features.settings.shaping()))
    extraction = Extraction(features=teacher, **excerpt)
    root = storage.join(space.cache, "features", fingerprint(features.uri, extraction.model_dump()))
    catalog = features.tracks.select(["id", "location", "offset", "duration"])
    if not FORMAT.is_at(root) and not storage.describe(catalog["location"][:100].to_pylist()):
        raise GenreRayError(
            f"the teacher must hear the audio of {features.uri}, which is not at"
            f" {catalog['location'][0]}: give --teacher a feature set of the same tracks"
        )
    update = Update(root, extraction, features.uri, catalog, overwrite=space.overwrite)
    return carry_out(update, space.resources)


def _matched(student: FeatureSet, teacher: FeatureSet) -> tuple[np.ndarray, np.ndarray]:
    """Positions in each set of the tracks that have the same id, file and excerpts in both."""
    places = pc.index_in(student.tracks["id"], teacher.tracks["id"]).fill_null(-1).to_numpy()
    own = np.flatnonzero(places >= 0)
    ours, theirs = (
        each.tracks.take(rows).select(["source_size", "starts"]).to_pylist()
        for each, rows in ((student, own), (teacher, places[own]))
    )
    own = own[[_is_same(*pair) for pair in zip(ours, theirs, strict=True)]]
    lacking = len(student.tracks) - len(own)
    if lacking > len(own):
        raise GenreRayError(
            f"the teacher's features at {teacher.uri} lack {lacking:,} of the"
            f" {len(student.tracks):,} tracks, or hold other excerpts of them"
        )
    if lacking:
        progress.say(f"{lacking:,} tracks are left out, since the teacher has not heard them")
    return own, places[own]


def _is_same(ours: dict[str, list[float]], theirs: dict[str, list[float]]) -> bool:
    return (
        ours["source_size"] == theirs["source_size"]
        and len(ours["starts"]) == len(theirs["starts"])
        and np.allclose(ours["starts"], theirs["starts"], 0, _SAME_START_SECONDS)
    )
