"""Generated solo music. Without it, a lone voice would be speech and a flute a tone."""

import numpy as np
from scipy import signal

from benchmarks.not_music.noises import (
    TAU,
    between,
    bursts,
    drift,
    equalised,
    filtered,
    harmonics,
    phase_of,
    unit,
)
from genre_ray.corpus import SAMPLE_RATE

_MAJOR = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16, 17, 19])
_FORMANTS = [(730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480)]


def tune(random, time, beat):
    """Each sample's note number, its age in seconds, its semitone, and whether it is a rest."""
    starts = np.append(0, np.cumsum(beat * random.choice([0.5, 1, 1, 1, 2, 3], 500)))
    degrees = np.abs(np.cumsum(random.choice([-3, -2, -1, -1, 0, 1, 1, 2, 3], 501)) % 22 - 11)
    note = starts.searchsorted(time, "right") - 1
    is_rest = (random.random(501) < random.uniform(0, 0.2)) & (np.arange(501) > 1)
    return note, time - starts[note], _MAJOR[degrees][note], is_rest[note]


def smoothed(values, seconds):
    pole = np.exp(-1 / (seconds * SAMPLE_RATE))
    return values[0] + signal.lfilter([1 - pole], [1, -pole], values - values[0])


def held(random, time, beat, lowest_hz, glide_seconds, vibrato):
    """A bowed, blown or sung line: its note numbers, their ages, its phase and its loudness."""
    note, age, semitone, is_rest = tune(random, time, beat)
    wobble = np.sin(TAU * random.uniform(4.5, 7) * time) * (age / 0.4).clip(max=1)
    bend = vibrato * wobble + random.uniform(0.02, 0.2) * drift(random, time, 5)
    phase = phase_of(lowest_hz * 2 ** ((smoothed(semitone, glide_seconds) + bend) / 12))
    is_on = ~is_rest & (age > random.uniform(0, 0.08) * random.random(501)[note])
    return note, age, phase, smoothed(1.0 * is_on, 0.025) * np.exp(0.3 * drift(random, time, 2))


def singer(random, time):
    beat, lowest_hz = between(random, 0.3, 0.9), between(random, 90, 300)
    style = between(random, 0.015, 0.07), random.uniform(0, 0.8)
    note, age, phase, loudness = held(random, time, beat, lowest_hz, *style)
    source = harmonics(random, phase, 40, 1) + 0.02 * random.normal(size=len(time))
    vowel, voice = random.integers(len(_FORMANTS), size=501)[note], 0
    for number, formants in enumerate(random.uniform(0.9, 1.2) * np.array(_FORMANTS)):
        mouth = filtered(
            source,
            lambda hz, peaks=formants: 0.2 + sum(1 / np.hypot(1, (hz - f) / 70) for f in peaks),
        )
        voice += mouth * smoothed(1.0 * (vowel == number), 0.04)
    hiss = np.diff(random.normal(size=len(time) + 1)) * (random.random(501) < 0.4)[note]
    return voice * loudness + 0.1 * hiss * (age < 0.07)


def wind(random, time):
    beat, lowest_hz = between(random, 0.15, 0.9), between(random, 65, 600)
    *_, phase, loudness = held(random, time, beat, lowest_hz, 0.006, random.uniform(0, 0.3))
    return equalised(random, harmonics(random, phase, 25, random.uniform(0.5, 2)), 6) * loudness


def plucked(random, time):
    beat, decay, strings = between(random, 0.15, 0.8), between(random, 0.1, 1), 0
    for octave in random.permutation(3)[: random.integers(1, 4)]:
        note, age, semitone, is_rest = tune(random, time, beat * 2 ** (1 - octave / 2))
        tone = harmonics(random, phase_of(82 * 2 ** (octave + semitone / 12)), 15, 1.2)
        strength = random.lognormal(0, 0.3, 501)[note] * ~is_rest
        strings += tone * strength * np.exp(-age / decay) * (age / 0.004).clip(max=1)
    return equalised(random, strings, 6)


def drummer(random, time):
    step, age, kit = between(random, 0.09, 0.22), np.arange(8000) / SAMPLE_RATE, 0
    times = (np.arange(0, time[-1], step) * SAMPLE_RATE).astype(int)
    for hertz, busy in ((55, 0.3), (120, 0.15), (220, 0.25), (4000, 0.6)):
        pattern = (random.random(16) < busy) * random.lognormal(0, 0.3, 16)
        onsets = np.bincount(times, np.resize(pattern, len(times)), len(time))
        pitch, ring = hertz * between(random, 0.7, 1.4), between(random, 0.02, 0.12)
        skin = np.sin(TAU * pitch * age) * np.exp(-age / ring)
        rattle = filtered(bursts(random, onsets, ring / 2), lambda hz, f=pitch: hz / (f + hz) ** 2)
        kit += (hertz < 1000) * unit(signal.fftconvolve(onsets, skin)[: len(time)]) + rattle / 2
    return kit


KINDS = (singer, wind, plucked, drummer)
