"""Generated noise, tones and hum. Each kind maps a generator and times in seconds to samples."""

import numpy as np
from scipy import signal

from genre_ray.corpus import SAMPLE_RATE

TAU = 2 * np.pi


def between(random, low, high, size=None):
    """Uniform in the logarithm."""
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def unit(samples):
    return samples / (np.sqrt(np.mean(samples**2)) + 1e-12)


def filtered(samples, gain_at):
    hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE).clip(min=10)
    return unit(np.fft.irfft(np.fft.rfft(samples) * gain_at(hertz), len(samples)))


def equalised(random, samples, decibels):
    knots = np.linspace(3, 9.4, random.integers(3, 14))
    gains = random.normal(0, decibels, len(knots))
    return filtered(samples, lambda hz: 10 ** (np.interp(np.log(hz), knots, gains) / 20))


def drift(random, time, hertz):
    """A smooth random curve of about unit size, which turns `hertz` times a second."""
    knots = np.arange(-1, time[-1] * hertz + 2) / hertz
    return np.interp(time, knots, random.normal(size=len(knots)))


def phase_of(hertz):
    return TAU * np.cumsum(hertz) / SAMPLE_RATE


def harmonics(random, phase, count, fall):
    """With random strengths, and none above half the sample rate."""
    highest = min(count, int(np.pi / np.diff(phase).max()))
    cycle = np.linspace(0, TAU, 4096, endpoint=False)
    shape = sum(
        random.lognormal(0, 0.7) * n**-fall * np.sin(n * cycle + random.uniform(0, TAU))
        for n in range(1, max(highest, 1) + 1)
    )
    return unit(np.interp(phase % TAU, cycle, shape))


def sparse(random, time, per_second):
    return (random.random(len(time)) < per_second / SAMPLE_RATE) * random.normal(size=len(time))


def bursts(random, onsets, seconds):
    age = np.arange(round(5 * seconds * SAMPLE_RATE)) / SAMPLE_RATE
    burst = random.normal(size=len(age)) * np.exp(-age / seconds)
    return signal.fftconvolve(onsets, burst)[: len(onsets)]


def coloured(random, time):
    slope = random.uniform(-1.2, 0.8)
    return filtered(random.normal(size=len(time)), lambda hz: hz**slope)


def shaped(random, time):
    return equalised(random, coloured(random, time), 12)


def band(random, time):
    center, octaves = between(random, 60, 6000), between(random, 0.05, 1.5)
    noise = random.normal(size=len(time))
    return filtered(noise, lambda hz: np.exp(-((np.log2(hz / center) / octaves) ** 2)))


def gusts(random, time):
    pace, depth = between(random, 0.15, 3), random.uniform(0.15, 1)
    layers = (shaped(random, time) for _ in range(random.integers(1, 4)))
    return sum(layer * np.exp(depth * drift(random, time, pace)) for layer in layers)


def throbbing(random, time):
    depth, hertz = random.uniform(0.2, 1), between(random, 0.1, 60)
    return shaped(random, time) * (1 + depth * np.sin(TAU * hertz * time))


def crackle(random, time):
    onsets = sparse(random, time, between(random, 3, 1000))
    clicks = equalised(random, bursts(random, onsets, between(random, 1e-4, 0.02)), 8)
    return clicks + between(random, 0.003, 1) * coloured(random, time)


def sines(random, time):
    pitches = between(random, 30, 9000, random.choice([1, 1, 1, 2, 3, 6]))
    return sum(random.lognormal() * np.sin(TAU * hz * time + hz) for hz in pitches)


def buzz(random, time):
    wander = random.choice([0, 0, 0.002, 0.02]) * drift(random, time, between(random, 0.2, 3))
    phase = phase_of(between(random, 25, 2000) * (1 + wander))
    return harmonics(random, phase, random.choice([3, 8, 30, 200]), random.uniform(0, 2))


def machine(random, time):
    return buzz(random, time) + between(random, 0.03, 3) * gusts(random, time)


def sweep(random, time):
    low, high = between(random, 20, 500), between(random, 600, 11000)
    progress = (time / between(random, 2, 40) % 1)[:: random.choice([1, 1, -1])]
    curves = (low * (high / low) ** progress, low + (high - low) * progress)
    return np.sin(phase_of(curves[random.integers(2)]))


def wavering(random, time):
    curve = np.sin(TAU * between(random, 0.2, 12) * time)
    bend, swell = between(random, 0.005, 0.4), random.choice([0, 0, 0.5, 1])
    phase = phase_of(between(random, 80, 3000) * (1 + bend * curve))
    return harmonics(random, phase, random.choice([1, 1, 6]), 1.5) * (1 + swell * curve)


def beeps(random, time):
    is_on = time / between(random, 0.15, 3) % 1 < random.uniform(0.15, 0.8)
    return (sines, buzz)[random.integers(2)](random, time) * is_on


def rain(random, time):
    age, drops = np.arange(900) / SAMPLE_RATE, 0
    for hertz in between(random, 700, 7000, 12):
        drop = np.sin(TAU * hertz * age * (1 + 4 * age)) * np.exp(-age / 0.005)
        drops += signal.fftconvolve(sparse(random, time, between(random, 2, 40)), drop)[: len(time)]
    return unit(drops) + random.uniform(0.2, 1) * coloured(random, time)


def applause(random, time):
    crowd = 0
    for _ in range(random.integers(8, 25)):
        times = np.cumsum(random.normal(1, 0.1, 400)) / random.uniform(3, 5.5) - random.random()
        onsets = np.bincount(time.searchsorted(times[times > 0]), minlength=len(time))[: len(time)]
        hands = signal.iirpeak(between(random, 700, 2800), 2, fs=SAMPLE_RATE)
        crowd += random.lognormal(0, 0.5) * signal.lfilter(*hands, bursts(random, onsets, 0.008))
    return crowd


def engine(random, time):
    turns = phase_of(between(random, 12, 70) * np.exp(0.1 * drift(random, time, 0.4))) // TAU
    firings = np.diff(turns, prepend=0) * random.lognormal(0, 0.25, len(time))
    exhaust = filtered(bursts(random, firings, 0.006), lambda hz: 1 / (1 + hz / 250))
    return exhaust + 0.15 * coloured(random, time)


def surf(random, time):
    swell = np.abs(np.sin(np.pi * time / random.uniform(5, 11) + random.uniform(0, 3))) ** 3
    rumble, foam = (filtered(random.normal(size=len(time)), lambda hz, p=p: hz**p) for p in (-1, 0))
    return rumble * (0.3 + swell) + 0.5 * foam * swell**2


def velvet(random, time):
    """Noise of few values: sparse signs, or random ones held for a while."""
    hold = random.choice([1, 4, 20])
    values = np.sign(sparse(random, time, random.choice([2000, SAMPLE_RATE])))
    return values.repeat(hold)[: len(time)]


def oscillator(random, time):
    """Square, sawtooth and triangle waves, with their aliases."""
    phase = TAU * between(random, 55, 1760) * time
    shapes = (signal.square(phase), signal.sawtooth(phase), signal.sawtooth(phase, 0.5))
    return shapes[random.integers(3)]


def telephone(random, time):
    """The dial, busy and ringing tones of North America."""
    signals = [((350, 440), 1, 1), ((480, 620), 0.5, 1), ((440, 480), 2, 6)]
    pitches, on, period = signals[random.integers(3)]
    return sum(np.sin(TAU * hz * time) for hz in pitches) * (time % period < on)


def keypad(random, time):
    key, age = np.divmod(time / random.uniform(0.15, 0.6), 1)
    rows = [697, 770, 852, 941], [1209, 1336, 1477]
    pitches = (random.choice(row, int(key[-1]) + 1)[key.astype(int)] for row in rows)
    return sum(np.sin(TAU * hz * time) for hz in pitches) * (age < 0.6)


def siren(random, time):
    rise = signal.sawtooth(TAU * time / random.choice([0.3, 2, 5]), random.uniform(0.3, 0.7))
    return np.tanh(2 * np.sin(phase_of(random.uniform(800, 1100) * (1 + 0.35 * rise))))


def mains(random, time):
    """A clipped or rectified 50 or 60 Hz, over faint hiss."""
    wave = np.sin(TAU * random.choice([50, 60]) * time)
    shapes = (np.tanh(between(random, 1, 30) * wave), np.abs(wave) - 2 / np.pi, wave**15)
    return unit(shapes[random.integers(3)]) + between(random, 0.001, 0.2) * coloured(random, time)


def fan(random, time):
    blades = np.sin(TAU * between(random, 60, 300) * time)
    air = filtered(random.normal(size=len(time)), lambda hz: 1 / (1 + hz / 500))
    return air * (1 + 0.4 * blades) + 0.5 * blades + 0.3 * mains(random, time)


FITTED = (
    *(coloured, shaped, band, gusts, throbbing, crackle, surf),
    *(sines, buzz, machine, sweep, wavering, beeps),
)
HELD_OUT = {
    "noise": (rain, applause, velvet),
    "tones": (oscillator, telephone, keypad, siren),
    "hum": (mains, fan, engine),
}


def made(kind, random, seconds):
    samples = kind(random, np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE)
    return at_some_level(random, samples)


def at_some_level(random, samples):
    return (between(random, 0.03, 0.9) * samples / (np.abs(samples).max() + 1e-12)).astype("f4")


def in_some_room(random, samples):
    """Any of an echo, an equaliser, compression and a background."""
    samples, time = unit(samples), np.arange(len(samples)) / SAMPLE_RATE
    if random.random() < 0.4:
        echo = unit(bursts(random, samples, between(random, 0.02, 0.15)))
        samples = samples + between(random, 0.1, 1) * echo
    if random.random() < 0.6:
        samples = equalised(random, samples, 6)
    if random.random() < 0.15:  # a telephone, or a small loudspeaker
        corner = between(random, 120, 400)
        samples = filtered(samples, lambda hz: 1 / (1 + (corner / hz) ** 4))
    if random.random() < 0.3:
        power = signal.lfilter([0.001], [1, -0.999], samples**2)
        samples = unit(samples * (power + 0.01) ** -random.uniform(0.1, 0.35))
    if random.random() < 0.6:
        background = (coloured, shaped, machine)[random.integers(3)](random, time)
        samples = unit(samples) + between(random, 0.005, 0.35) * unit(background)
    return at_some_level(random, samples)
