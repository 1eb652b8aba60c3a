"""Whether a sound deserves a label: it must be music, or of a kind that the label was taught on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from genre_ray.features.musicality import (
    FRAME_SECONDS,
    KINDS,
    Spectra,
    sound_kinds,
    spectra,
    tells_kinds,
)
from genre_ray.training.tracks import TrackFrames

LEAST_MUSICALITY = 0.5
BLOCK_SECONDS = 5

_AROUND_FRAMES = 40  # 15 s, so that a break or a last chord is still heard as part of its song
_QUIET = 1e-6  # of the loudest frame's power
_SAMPLED_TRACKS = 50  # a class
_NOT_MUSIC_SHARE = 0.2  # of a class's tracks; no genre came near it
_KIND_SHARE = 0.1  # of those
_WORDS = {"speech": "speech", "noise": "noise, a tone or hum"}


@dataclass(frozen=True)
class Screen:
    own_sounds: Mapping[str, Sequence[str]]  # for each class that is not music, its kinds

    def passes(self, kinds: np.ndarray, labels: Iterable[str]) -> np.ndarray:
        """(..., kinds) of probabilities -> (...). False for NaN."""
        allowed = {"music"}.union(*(self.own_sounds.get(label, ()) for label in labels))
        return kinds[..., [kind in allowed for kind in KINDS]].sum(-1) >= LEAST_MUSICALITY


def in_words(kinds: np.ndarray) -> str:
    return f"sounds like {_WORDS[KINDS[1 + kinds[1:].argmax()]]}"


def kinds_over_time(heard: Spectra) -> np.ndarray:
    """(blocks, kinds), each judged with what sounds around it. NaN for a block 60 dB down."""
    block = block_at(np.arange(len(heard.bands)) * FRAME_SECONDS)
    loud = np.unique(block[heard.power >= _QUIET * heard.power.max()])
    sounding = np.flatnonzero(np.isin(block, loud))
    found = np.full((block[-1] + 1, len(KINDS)), np.nan, np.float32)
    for number in loud:
        centre = (number + 0.5) * BLOCK_SECONDS / FRAME_SECONDS
        found[number] = sound_kinds([heard.take(around(centre, sounding, _AROUND_FRAMES))])
    return found


def block_at(seconds: np.ndarray | float) -> np.ndarray:
    return np.floor_divide(seconds, BLOCK_SECONDS).astype(int)


def around(centre: float, frames: np.ndarray, count: int) -> np.ndarray:
    """`count` successive entries of the sorted `frames`, as evenly around `centre` as can be."""
    before = int(frames.searchsorted(int(centre)))
    first = round(before + centre % 1 - count / 2)
    return frames[max(0, min(first, len(frames) - count)) :][:count]


def own_sounds(
    tracks: TrackFrames, stored: Sequence[list[float] | None], members: Mapping[str, np.ndarray]
) -> dict[str, list[str]] | None:
    """The classes whose tracks are often not music, and what they are. None if nothing tells.

    `stored` is each track's `sound_kinds`, and `members` has a mask of the tracks for each class.
    """
    order = np.concatenate(tracks.blocks())  # shards are shuffled, so the first few are a sample
    if not tells_kinds(tracks.layout):
        order = np.array([number for number in order if stored[number] is not None], int)
    samples = {name: order[mask[order]][:_SAMPLED_TRACKS] for name, mask in members.items()}
    if any(members[name].any() and not len(sample) for name, sample in samples.items()):
        return None
    wanted = np.unique(np.concatenate([*samples.values()]))
    if tells_kinds(tracks.layout):
        kinds = np.array(tracks.take(wanted).mapped(lambda each: sound_kinds(map(spectra, each))))
    else:
        kinds = np.array([stored[number] for number in wanted])
    found = {}
    for name, sample in samples.items():
        own = kinds[wanted.searchsorted(sample)]
        others = own[own[:, 0] < LEAST_MUSICALITY]
        if len(others) >= max(1, _NOT_MUSIC_SHARE * len(own)):
            found[name] = [KINDS[n] for n in np.flatnonzero(others.mean(0) >= _KIND_SHARE) if n]
    return found
