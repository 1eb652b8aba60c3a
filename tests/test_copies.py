import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import gaussian_filter1d

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.evaluation import copies
from genre_ray.evaluation.copies import find_copies, likeness
from genre_ray.features.settings import Extraction
from genre_ray.features.sketches import generic_levels, sketch
from genre_ray.workflows.synthetic import STYLES, compose
from tests.copying import as_mp3, sketch_of

FRAME_SECONDS = 8192 / SAMPLE_RATE
TIME = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE


def random_sketches(count, steps=150, seed=0):
    return list(np.random.default_rng(seed).integers(256, size=(count, steps, 6), dtype=np.uint8))


def damaged(original, share, seed=0):
    flips = np.random.default_rng(seed).random((len(original), 48)) < share
    return original ^ np.packbits(flips, axis=1)


@pytest.fixture(scope="module")
def songs_then_mp3s(tmp_path_factory):
    songs = [compose(style, artist=0, piece=0, seconds=25) for style in STYLES]
    cut = round(2.25 * 8192)  # as far from any step as a cut can fall
    folder = tmp_path_factory.mktemp("copies")
    return songs + [as_mp3(0.2 * song[cut:], folder, kilobits=48) for song in songs]


@pytest.fixture
def comparisons(monkeypatch):
    lags = []
    monkeypatch.setattr(copies, "likeness", lambda *args: lags.append(args[2]) or likeness(*args))
    return lags


def test_a_sketch_is_the_signs_of_its_formula():
    levels = np.random.default_rng(0).normal(0, 0.5, (81, 49))
    halves = np.zeros((161, 49))
    halves[::2] = levels
    smoothed = 2 * gaussian_filter1d(halves, 1.5, axis=0)
    changes = np.diff(smoothed[4:] - smoothed[:-4], axis=1)
    found = sketch(levels, FRAME_SECONDS)
    assert found.nbytes == 157 * 6
    is_clear = np.abs(changes) > 0.01
    is_clear[:4] = is_clear[-4:] = False
    assert (np.unpackbits(found, axis=1) == (changes > 0))[is_clear].all()


@given(st.integers(1, 300), st.integers(2, 200), st.sampled_from([0.01, 0.023, FRAME_SECONDS, 3]))
def test_a_sketch_ignores_gain_a_fade_and_an_equaliser(frames, bands, frame_seconds):
    random = np.random.default_rng([frames, bands])
    levels = random.uniform(0, 3, (frames, bands))
    changed = levels - np.linspace(2, 9, frames)[:, None] + random.uniform(0, 2, bands)
    assert np.array_equal(sketch(levels, frame_seconds), sketch(changed, frame_seconds))


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        (Extraction(), None),
        (Extraction(q=(12, 2), window=4096, log=False), None),
        (Extraction(features="spectrum"), None),
        (Extraction(features="mfcc"), None),
        (Extraction(), generic_levels),
    ],
)
def test_a_trimmed_quieter_mp3_is_a_copy(settings, levels, songs_then_mp3s):
    found = find_copies([sketch_of(song, settings, levels) for song in songs_then_mp3s])
    assert found.tolist() == [[0, 4], [1, 5], [2, 6], [3, 7]]


def test_ten_seconds_are_found_in_thirty():
    songs = [compose(style, artist=1, piece=0, seconds=30) for style in STYLES]
    clips = [sketch_of(song[123_456:][: len(TIME)]) for song in songs[::-1]]
    found = find_copies(clips, [sketch_of(song) for song in songs])
    assert found.tolist() == [[0, 3], [1, 2], [2, 1], [3, 0]]


@pytest.mark.parametrize("style", STYLES)
def test_an_artists_pieces_are_not_copies(style):
    pieces = [compose(style, artist=0, piece=n, seconds=(1, 4, 4, 10)[n % 4]) for n in range(24)]
    assert not len(find_copies([sketch_of(piece) for piece in pieces]))


def tones(envelope, _):
    return [0.3 * np.sin(2 * np.pi * hz * TIME) * envelope for hz in range(400, 440, 10)]


def noises(envelope, random):
    return random.normal(0, 0.1, (4, len(TIME))) * envelope


@pytest.mark.parametrize("features", ["scattering", "spectrum", "mfcc"])
@pytest.mark.parametrize("sounds", [tones, noises])
def test_plain_sounds_with_one_envelope_are_not_copies(sounds, features):
    envelopes = [0, 1, np.minimum(TIME, 10 - TIME) / 5, TIME > 6, 1 + 0.9 * np.sin(np.pi * TIME)]
    random = np.random.default_rng(0)
    waveforms = np.concatenate([sounds(shape, random) for shape in envelopes], dtype=np.float32)
    assert not len(find_copies([sketch_of(w, Extraction(features=features)) for w in waveforms]))


def test_loops_at_one_tempo_over_the_same_drums_are_not_copies():
    step, age = np.divmod(TIME, 60 / 128 / 4)
    beat = TIME % (60 / 128)
    random = np.random.default_rng(0)
    hats = noises(np.exp(-age / 0.02), random)[0]
    drums = np.sin(2 * np.pi * 55 * beat) * np.exp(-beat / 0.1) + hats
    loops = []
    for notes in random.choice([0, 3, 5, 7, 10, 12], (20, 16)):
        phase = 2 * np.pi * 110 * 2 ** (notes[step.astype(int) % 16] / 12) * age
        bass = sum(np.sin(n * phase) / n for n in range(1, 6)) * np.exp(-age / 0.08)
        loops.append(sketch_of((0.3 * drums + 0.1 * bass).astype(np.float32)))
    assert not len(find_copies(loops))


def test_likeness_of_independent_bits_with_a_tenth_flipped():
    (original,) = random_sketches(1, steps=2000)
    found = likeness(original[7:], damaged(original, 0.1), 7)
    assert found.correlation == pytest.approx(1 - 2 * 0.1, abs=0.01)
    # For white noise of correlation r, the spectra's products average 1 + r^2.
    independent = 1993 * 47 / (1 + 0.8**2)
    expected = (np.arctanh(0.8) - np.arctanh(0.25)) * np.sqrt(independent)
    assert found.score == pytest.approx(expected, rel=0.03)


@given(st.integers(0, 120), st.integers(25, 150), st.booleans())
def test_any_overlap_is_found_among_strangers(start, length, is_across):
    sketches = random_sketches(50, seed=start)
    (tail,) = random_sketches(1, steps=40, seed=1000)
    copy = damaged(np.concatenate([sketches[9][start:], tail])[:length], 0.07)
    found = find_copies(sketches, [tail[:0], copy]) if is_across else find_copies([*sketches, copy])
    assert found.tolist() == [[9, 1 if is_across else 50]]


@pytest.mark.parametrize("share", [0, 0.04])
def test_many_copies_are_connected_with_one_comparison_each(share, comparisons):
    recordings = random_sketches(6)
    sketches = [damaged(recordings[n % 6], share, seed=n) for n in range(6 * 130)]
    sets = DisjointSet(range(len(sketches)))
    for i, j in find_copies(sketches).tolist():
        sets.merge(i, j)
    assert sorted(sets.subsets(), key=min) == [set(range(n, 780, 6)) for n in range(6)]
    assert len(comparisons) == 6 * 129


def test_across_two_sets_every_copy_is_in_a_pair_and_none_within_a_set_counts():
    heard, unheard, other = random_sketches(3)
    found = find_copies([unheard] * 2 + [heard] * 40, [heard] * 30 + [other] * 2)
    assert set(found[:, 0]) == set(range(2, 42))
    assert set(found[:, 1]) == set(range(30))


@pytest.mark.parametrize("opening", [np.zeros((300, 6), np.uint8), *random_sketches(1, 40, seed=1)])
def test_a_shared_opening_joins_nothing_and_hides_nothing(opening, comparisons):
    sketches = [np.concatenate([opening, rest]) for rest in random_sketches(500)]
    assert find_copies([*sketches, sketches[77][10:]]).tolist() == [[77, 500]]
    assert len(comparisons) < 500


def test_sketches_that_are_alike_but_prove_nothing_are_soon_given_up(comparisons):
    pulse = np.tile(random_sketches(1, steps=2)[0], (75, 1))
    assert not len(find_copies([pulse[: 50 + n % 100] for n in range(300)]))
    assert len(comparisons) <= 8 * 300


def test_a_clip_is_found_in_an_hour():
    (hour,) = random_sketches(1, steps=20_000)
    assert find_copies([damaged(hour[12_345:][:50], 0.07), hour]).tolist() == [[0, 1]]


@pytest.mark.parametrize("steps", [[], [0], [0, 0], [1, 5], [12, 12]])
def test_too_little_to_compare_gives_no_pairs(steps):
    sketches = [random_sketches(1, count)[0] for count in steps]
    for others in (None, [], sketches):
        assert find_copies(sketches, others).shape == (0, 2)
