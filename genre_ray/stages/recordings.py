"""Sketching a feature set's tracks, once: the result is cached."""

import numpy as np

from genre_ray import storage
from genre_ray.execution.tasks import run_each
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.recordings import Recordings
from genre_ray.fingerprints import fingerprint
from genre_ray.stages.workspace import Workspace
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers

_FORMAT = Format("recordings", 1)
_BLOCKS_PER_TASK = 64
_BYTES_PER_SECOND = 1e9  # that one core reads and sketches


def recordings_of(features: FeatureSet, space: Workspace) -> Recordings:
    order = features.tracks.select(["id", "location"]).to_pydict()
    key = fingerprint(features.fingerprint, order, _FORMAT.version)
    folder = storage.join(space.cache, "recordings", key)
    if _FORMAT.is_at(folder):
        return Recordings.taken_from(weights.load(_FORMAT, folder)[1])

    tracks, extractor = TrackFrames.of_set(features), features.settings.chosen
    blocks, layout = tracks.blocks(), tracks.layout
    firsts = range(0, len(blocks), _BLOCKS_PER_TASK)
    parts = [np.concatenate(blocks[first : first + _BLOCKS_PER_TASK]) for first in firsts]

    def work(part: np.ndarray, _: Workers) -> list[list[np.ndarray]]:
        return tracks.take(part).mapped(lambda track: [*map(extractor.sketch, track)])

    seconds = 4 * layout.width * tracks.lengths.sum() / _BYTES_PER_SECOND
    on_cpus = space.resources.with_(device="cpu", workers=None)
    title, shared = "Sketching" * bool(parts[1:]), space.shared(features.uri)
    found = run_each(work, parts, on_cpus, seconds=seconds, title=title, shared=shared)
    sketches = [own for part in found for own in part]
    in_order = [sketches[number] for number in np.argsort(np.concatenate(parts))]
    recordings = Recordings.of(features.tracks, in_order)
    weights.save(_FORMAT, folder, {}, recordings.tensors())
    return recordings
