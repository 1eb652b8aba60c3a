"""Generated music in four styles, for the demo and the tests. None of it is a recording."""

from typing import NamedTuple

import numpy as np

from genre_ray.corpus import SAMPLE_RATE


class Style(NamedTuple):
    beats_per_minute: float
    notes_per_beat: int
    lowest_hz: float
    brightness: float  # how slowly the partials fall off
    decay_seconds: float
    drums: float
    distortion: float


STYLES = {
    "ambient": Style(60, 1, 180, 0.3, 1.2, 0.05, 0.5),
    "chamber": Style(95, 2, 260, 0.5, 0.5, 0.05, 0.7),
    "garage": Style(135, 2, 100, 0.7, 0.4, 0.5, 4),
    "techno": Style(128, 4, 75, 0.6, 0.12, 0.9, 1.5),
}
_PENTATONIC = np.array([0, 3, 5, 7, 10, 12, 15])


def compose(style: str, *, artist: int, piece: int, seconds: float = 10) -> np.ndarray:
    """One piece. An artist bends the style in a way of their own, so the styles overlap."""
    number = list(STYLES).index(style)
    habits = np.random.default_rng([number, artist]).lognormal(0, 0.25, len(Style._fields))
    tempo, _, lowest, brightness, decay, drums, distortion = np.array(STYLES[style]) * habits
    random = np.random.default_rng([number, artist, piece + 1])
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    beat = 60 / tempo * random.uniform(0.92, 1.08)

    note, age = np.divmod(time, beat / STYLES[style].notes_per_beat)
    semitones = random.choice(_PENTATONIC, int(note[-1]) + 1) + random.integers(5)
    phase = (2 * np.pi * lowest * 2 ** (semitones[note.astype(int)] / 12) * age).astype(np.float32)
    partials = sum(min(brightness, 0.9) ** n * np.sin((n + 1) * phase) for n in range(8))
    melody = np.tanh(distortion * partials * np.exp(-age / decay) * np.minimum(age / 0.005, 1))

    since_beat, since_offbeat = time % beat, (time + beat / 2) % beat
    kick = np.sin(2 * np.pi * 55 * since_beat) * np.exp(-since_beat / 0.08)
    hiss = random.standard_normal(len(time))
    mix = melody + drums * (kick + 0.4 * hiss * np.exp(-since_offbeat / 0.03)) + 0.004 * hiss
    return (random.uniform(0.3, 0.9) * mix / np.abs(mix).max()).astype(np.float32)
