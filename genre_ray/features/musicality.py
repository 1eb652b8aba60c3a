"""How like music a sound is, as against speech, noise, tones and hum.

A small network judges how the bands from 55 to 3,600 Hz are modulated and how they change. So level
and sample rate have no say. `python -m benchmarks.not_music.fit` makes its weights.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import soxr

from genre_ray.features.extractor import Extractor
from genre_ray.features.layout import Layout
from genre_ray.features.scattering.extractor import ScatteringExtractor
from genre_ray.features.tracks import Track

KINDS = ("music", "speech", "noise")  # noise takes in tones and hum
WEIGHTS = files("genre_ray.features") / "musicality.json"

_USUAL = ScatteringExtractor()
_BANDS = range(13, 61)  # as j1
_GROUPS = 8
_FLOOR = np.float32(1e-5)  # of the mean power
_NOISE_MODULATION = np.float32(np.exp(-6))  # about the squared order 2 of noise
_SILENCE = 10**-4.5  # of the loudest frame's power
_FEWEST_FRAMES = 3  # under 0.75 s, a note is a tone, so all passes as music
_LONGEST_FRAMES = 81  # 30 s, the most that it was fitted on


class Spectra(NamedTuple):
    """All that the detector hears, as powers, one row every `FRAME_SECONDS`."""

    bands: np.ndarray  # (frames, 48), of order 1
    modulations: np.ndarray  # (frames, pairs), of order 2, summed by group of bands and rate

    @property
    def power(self) -> np.ndarray:
        return self.bands.sum(1)

    def sounding(self) -> np.ndarray:
        """The numbers of the frames that are not silent beside the loudest."""
        return np.flatnonzero(self.power >= _SILENCE * self.power.max())

    def take(self, frames: np.ndarray | slice) -> Spectra:
        return Spectra(self.bands[frames], self.modulations[frames])


FRAME_SECONDS = _USUAL.layout.frame_seconds


def tells_kinds(layout: Layout) -> bool:
    """Whether such frames are all that `sound_kinds` needs."""
    return layout == _USUAL.layout


def spectra_of(track: Track, extractor: Extractor) -> list[Spectra]:
    """One an excerpt. Other features than the usual scattering give none without waveforms."""
    if tells_kinds(extractor.layout):
        return [spectra(frames) for frames in track.excerpts]
    rates = extractor.sample_rate, _USUAL.sample_rate
    waveforms = (soxr.resample(waveform, *rates) for waveform in track.waveforms)
    return [spectra(_USUAL.transform(waveform)) for waveform in waveforms]


def with_sound_kinds(tracks: Iterable[Track], extractor: Extractor) -> Iterator[Track]:
    """Each record gets what could not be learned later from the track's stored frames."""
    for track in tracks:
        if track.excerpts and not tells_kinds(extractor.layout):
            track.record.sound_kinds = sound_kinds(spectra_of(track, extractor)).tolist()
        yield track


def sound_kinds(excerpts: Iterable[Spectra]) -> np.ndarray:
    """The probability of each of `KINDS`: the mean over parts of at most 30 s that sound."""
    found = []
    for heard in excerpts:
        if len(heard.bands) < _FEWEST_FRAMES:
            return np.eye(len(KINDS), dtype=np.float32)[0]
        sounding = heard.sounding()
        for part in np.array_split(sounding, -(-len(sounding) // _LONGEST_FRAMES)):
            scores = logits(cues(heard.take(part)), _weights())
            found.append(np.exp(scores - np.logaddexp.reduce(scores)))
    return np.mean(found, 0)


def logits(cues: np.ndarray, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """(..., frames, cues) -> (..., kinds): a layer for each frame, and two for their mean."""
    each = (cues @ weights["frame"] + weights["frame_bias"]).clip(min=0)
    whole = (each.mean(-2) @ weights["whole"] + weights["whole_bias"]).clip(min=0)
    return whole @ weights["output"] + weights["output_bias"]


def cues(heard: Spectra) -> np.ndarray:
    """(frames that sound, cues). With s the log spectrum, and r its ripple across bands, these are:

    - the depth of modulation, by rate;
    - the share of the power;
    - |r| at two spacings, which is large for held partials;
    - how far s and r move in 1 and 3 frames, and how far they lie from their means over time.

    Each is given for 8 groups of 6 bands.
    """
    bands, modulations = heard.take(heard.sounding())
    floor = _FLOOR * bands.mean() + np.float32(1e-20)
    groups = _grouped(bands) + floor
    depths = (modulations + floor * _NOISE_MODULATION) / groups[:, _plan().group]
    spectrum = np.log(bands + floor) / 2
    padded = np.pad(spectrum, [(0, 0), (2, 2)], "reflect")
    ripples = [
        2 * spectrum - padded[:, 1:-3] - padded[:, 3:-1],
        2 * spectrum - padded[:, :-4] - padded[:, 4:],
    ]
    moves = [
        move
        for values in (spectrum, ripples[0])
        for move in (_change(values, 1), _change(values, 3), values - values.mean(0))
    ]
    sizes = [_grouped(np.abs(each)) + np.float32(0.01) for each in (*ripples, *moves)]
    return np.log(np.hstack([depths, groups / groups.mean(), *sizes]))


def spectra(frames: np.ndarray) -> Spectra:
    """From (frames, width) of scattering."""
    plan = _plan()
    first, second = np.exp(frames[:, plan.first]), np.exp(frames[:, plan.second])
    second = (second - plan.epsilon).clip(min=0) * first[:, plan.parent]
    return Spectra(np.square((first - plan.epsilon).clip(min=0)), np.square(second) @ plan.pooling)


class _Plan(NamedTuple):
    first: np.ndarray  # columns
    second: np.ndarray
    parent: np.ndarray  # of each of `second`, among `first`
    pooling: np.ndarray  # (second, pairs of a group and a rate)
    group: np.ndarray  # of each pair
    epsilon: np.float32


@cache
def _plan() -> _Plan:
    columns, epsilon, _ = _USUAL.paths()
    order, band, rate = np.array([(c.order, c.j1 or 0, c.j2 or 0) for c in columns]).T
    band -= _BANDS.start
    is_heard = (band >= 0) & (band < len(_BANDS))
    first, second = (np.flatnonzero(is_heard & (order == number)) for number in (1, 2))
    size = len(_BANDS) // _GROUPS
    pairs, pair = np.unique([band[second] // size, rate[second]], axis=1, return_inverse=True)
    pooling = np.eye(pairs.shape[1], dtype=np.float32)[pair] / size
    return _Plan(first, second, band[second], pooling, pairs[0], np.float32(epsilon))


@cache
def _weights() -> dict[str, np.ndarray]:
    return {name: np.array(v, np.float32) for name, v in json.loads(WEIGHTS.read_text()).items()}


def _grouped(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), _GROUPS, -1).mean(2)


def _change(values: np.ndarray, lag: int) -> np.ndarray:
    """From the frame `lag` earlier, or later where there is none."""
    frames = np.arange(len(values))
    return values - values[np.where(frames < lag, frames + lag, frames - lag).clip(max=frames[-1])]
