"""A teacher's frames as targets: few, of even spread, and stored beside the student's blocks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import safetensors.numpy

from genre_ray import progress, storage
from genre_ray.encoders.convolutional import BRANCH_UNITS
from genre_ray.training.tracks import TrackFrames

_SAMPLED_TRACKS, _SAMPLED_FRAMES = 1000, 8  # that the projection is fitted to
_WHITENING = 0.5  # at 0, a few strong directions would be all that is learned


def with_targets(student: TrackFrames, teacher: TrackFrames, folder: str) -> TrackFrames:
    """The student's frames, each followed by its targets. Both hold the same excerpts in order."""
    blocks = student.blocks()
    uris = [storage.join(folder, f"{number}.safetensors") for number in range(len(blocks))]
    if not storage.is_file(finished := storage.join(folder, "finished")):
        _write(student, teacher, uris)
        storage.write(finished, b"")
    block, row, sources = np.empty_like(student.block), np.empty_like(student.row), []
    for number, (positions, uri) in enumerate(zip(blocks, uris, strict=True)):
        own = student.alone(positions)
        block[positions], row[positions] = number, np.cumsum(own.lengths) - own.lengths
        sources.append(partial(_joined, own, uri))
    return replace(student, sources=sources, block=block, row=row)


def _joined(tracks: TrackFrames, uri: str) -> np.ndarray:
    frames = np.concatenate(tracks.mapped(np.concatenate))
    return np.hstack([frames, safetensors.numpy.load(storage.read(uri))["targets"]])


def _write(student: TrackFrames, teacher: TrackFrames, uris: list[str]) -> None:
    """Both sets are in nearly the same order, so few tracks wait for the rest of their block."""
    project, blocks, waiting = _projection(teacher), student.blocks(), {}
    number_of = {int(position): n for n, block in enumerate(blocks) for position in block}
    ratio = student.layout.frame_seconds / teacher.layout.frame_seconds
    frames = student.lengths // student.excerpts
    for done, (position, track) in enumerate(teacher.each(), start=1):
        waiting[position] = project(track).astype(np.float16)
        members = blocks[number_of[position]].tolist()
        if all(member in waiting for member in members):
            targets = [_resampled(waiting.pop(each), frames[each], ratio) for each in members]
            content = safetensors.numpy.save({"targets": np.concatenate(targets, dtype=np.float16)})
            storage.write(uris[number_of[position]], content)
        progress.advance("Making the teacher's targets", done, len(teacher))


def _resampled(track: np.ndarray, frames: int, ratio: float) -> np.ndarray:
    """(excerpts * frames, units). A teacher's frame stands for the middle of its window."""
    places = (np.arange(frames) * ratio - 0.5).clip(0, track.shape[1] - 1)
    before, after = (track[:, edge(places).astype(int)] for edge in (np.floor, np.ceil))
    shares = (places % 1).astype(np.float32)[:, None]
    return np.concatenate(before * (1 - shares) + after * shares)


def _projection(teacher: TrackFrames) -> Callable[[np.ndarray], np.ndarray]:
    """Principal components, half whitened, and turned at random so that all vary alike."""
    from sklearn.utils.extmath import randomized_svd

    random, used = np.random.default_rng(0), slice(teacher.layout.learned or None)
    first = teacher.take(np.concatenate(teacher.blocks())[:_SAMPLED_TRACKS])
    sample = np.concatenate(
        first.mapped(lambda t: random.choice(np.concatenate(t[..., used]), _SAMPLED_FRAMES))
    )
    mean, scale = sample.mean(0), sample.std(0) + 1e-6
    _, values, directions = randomized_svd(
        (sample - mean) / scale, BRANCH_UNITS, n_iter=2, random_state=0
    )
    spreads = values / len(sample) ** 0.5 + 1e-3
    turn = np.linalg.qr(random.normal(size=(BRANCH_UNITS, len(values))))[0].T
    gains = spreads**-_WHITENING / np.sqrt(np.sum(spreads ** (2 - 2 * _WHITENING)) / BRANCH_UNITS)
    matrix = ((directions.T * gains) @ turn / scale[:, None]).astype(np.float32)
    return lambda track: (track[..., used] - mean) @ matrix
