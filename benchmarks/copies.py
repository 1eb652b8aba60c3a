"""Recognising copies: what is found, what is missed, and what it costs.

python -m benchmarks.copies pairs FEATURES [--index index.txt]   copies in a feature set
python -m benchmarks.copies planted FEATURES                     recall for each kind of features
python -m benchmarks.copies tail FEATURES...                     scores of unrelated tracks
python -m benchmarks.copies scale FEATURES...                    time, memory and false pairs

`planted` and `scale` read the tracks' audio too.
"""

import argparse
import tempfile
import time
import tracemalloc
from functools import partial
from itertools import combinations, groupby
from pathlib import Path
from unittest import mock

import numpy as np
import soxr
from scipy.cluster.hierarchy import DisjointSet

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE, gtzan
from genre_ray.corpus.audio import load_audio
from genre_ray.evaluation import copies
from genre_ray.features import shards
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.features.sketches import generic_levels, sketch
from tests.copying import as_mp3, sketch_of

KINDS = {
    "scattering": Extraction(),
    "no-log": Extraction(log=False),
    "q-2": Extraction(q=(2, 2)),
    "q-16": Extraction(q=(16, 2)),
    "window-2048": Extraction(window=2048),
    "window-65536": Extraction(window=65536),
    "kymatio": Extraction(features="kymatio"),
    "spectrum": Extraction(features="spectrum"),
    "mfcc": Extraction(features="mfcc"),
    "generic": Extraction(),  # all its columns, as if nothing were known of them
}


def frame_seconds(settings):
    return settings.chosen.layout.frame_seconds


def stored_levels(features):
    """Each track's row and levels, shard by shard."""
    rows = features.tracks.sort_by("shard").to_pylist()
    for shard, members in groupby(rows, lambda row: row["shard"]):
        frames = shards.read_frames(storage.join(features.uri, shard))
        for row in members:
            yield row, features.settings.chosen.levels(frames[row["row"] :][: row["frames"]])


def connected(pairs, count):
    sets = DisjointSet(range(count))
    for pair in pairs.tolist():
        sets.merge(*pair)
    return sets


def best_likeness(first, second):
    """Over every lag, with no index."""
    found = [copies.likeness(first, second, lag) for lag in range(-len(first), len(second))]
    return max(found, key=lambda likeness: likeness[::-1])


def report_pairs(features, index):
    seconds = frame_seconds(features.settings)
    start = time.process_time()
    rows, sketches = zip(
        *((row, sketch(levels, seconds)) for row, levels in stored_levels(features)), strict=True
    )
    sets = connected(copies.find_copies(sketches), len(rows))
    each = (time.process_time() - start) / len(rows)
    found = {pair for members in sets.subsets() for pair in combinations(sorted(members), 2)}
    print(f"{len(found)} pairs in {len(rows)} tracks; {1000 * each:.2f} ms a track, with reading")

    listed = {"found": found}
    if index:
        gtzan.add_artists(rows, storage.absolute(index))
        songs = [(row["artist"], (row["title"] or "").lower()) for row in rows]
        pairs = combinations(range(len(rows)), 2)
        alike = {(i, j) for i, j in pairs if songs[i] == songs[j] and all(songs[i])}
        print(f"{len(found & alike)} of the index's {len(alike)} pairs of one artist and title")
        listed = {"not in the index": found - alike, "not found": alike - found}
    for heading, pairs in listed.items():
        print(f"\n{heading}: correlation, score, tracks")
        for i, j in sorted(pairs):
            correlation, score = best_likeness(sketches[i], sketches[j])
            names = [
                f"{Path(r['id']).name} {r['artist']}: {r['title']}" for r in (rows[i], rows[j])
            ]
            print(f"{correlation:.2f} {score:4.1f}  {' | '.join(names)}")


def planted(features, count):
    """Waveforms of tracks spread over the set, and each one's copies by what was done to it."""
    locations = features.tracks["location"].to_pylist()
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for location in locations[:: max(1, len(locations) // count)][:count]:
            original = load_audio(location, duration=30)
            trimmed = 0.25 * original[random.integers(5 * SAMPLE_RATE) :]
            mp3 = as_mp3(trimmed, Path(folder), kilobits=32)
            narrow = soxr.resample(soxr.resample(trimmed, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE)
            clips = {f"{s} s of it": mp3[: s * SAMPLE_RATE] for s in (10, 5)}
            yield original, {"trimmed, -12 dB": trimmed, "via 8 kHz": narrow, "as MP3": mp3} | clips


def report_planted(features, count, kinds):
    originals, changed = zip(*planted(features, count), strict=True)
    print(f"| of {len(originals)} | {' | '.join(changed[0])} |")
    for name in kinds:
        levels = generic_levels if name == "generic" else None
        sketched = partial(sketch_of, settings=KINDS[name], levels=levels)
        known = [sketched(waveform) for waveform in originals]
        cells = []
        for change in changed[0]:
            i, j = copies.find_copies([sketched(copy[change]) for copy in changed], known).T
            cells.append(f"{sum(i == j)}" + (f" and {sum(i != j)} others" if any(i != j) else ""))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def variation(levels, random):
    """Other music of the same sort: at another speed and pitch, and partly backwards."""
    times = np.arange(len(levels)) * random.uniform(0.7, 1.4) + random.uniform(0, len(levels))
    times = np.abs((times + len(levels) - 1) % (2 * len(levels) - 2) - len(levels) + 1)
    below = times.astype(int).clip(max=len(levels) - 2)
    part = (times - below)[:, None].astype(np.float32)
    stretched = levels[below] * (1 - part) + levels[below + 1] * part
    return np.roll(stretched, random.integers(-6, 7), axis=1)


def report_scale(sources, plants, seconds, count):
    """Variations on the `sources`' levels, after the sketches of some (original, copy) pairs."""
    recordings = connected(copies.find_copies([sketch(s, seconds) for s in sources]), len(sources))
    random = np.random.default_rng(0)
    sketches = [one for pair in plants for one in pair]
    origins, sketching = {}, 0
    while len(sketches) < count:
        source = len(sketches) % len(sources)
        levels = variation(sources[source], random)
        start = time.process_time()
        sketches.append(sketch(levels, seconds))
        sketching += time.process_time() - start
        origins[id(sketches[-1])] = recordings[source]

    start = time.process_time()
    sets = connected(copies.find_copies(sketches), count)
    matching = time.process_time() - start
    recall = sum(sets.connected(2 * n, 2 * n + 1) for n in range(len(plants)))

    tracemalloc.start()
    copies.find_copies(sketches)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    scores, likeness = {}, copies.likeness

    def recorded(first, second, lag):
        pair = id(first), id(second)
        if len({origins[one] for one in pair if one in origins}) == 2:
            scores[pair] = max(likeness(first, second, lag).score, scores.get(pair, 0))
        return copies.Likeness(0, 0)

    # Nothing is joined or given up on, so that no unrelated pair escapes the count.
    with mock.patch.multiple(copies, likeness=recorded, _MAX_REJECTIONS=np.inf):
        copies.find_copies(sketches)
    print(
        f"{count} tracks: sketching {sketching:.1f} s, matching {matching:.1f} s and"
        f" {peak / 1e6:.0f} MB; {recall} of {len(plants)} planted 10 s MP3s found;"
        f" unrelated pairs: {tail(scores.values())}",
        flush=True,
    )


def tail(scores):
    counts = (f"{sum(s >= bar for s in scores)} reach {bar}" for bar in (2, 3, 4, 5, 6, 7))
    false = sum(score >= copies.MIN_SCORE for score in scores)
    return f"{', '.join(counts)}, {false} are called copies; the most is {max([0, *scores]):.1f}"


def report_tail(sketches):
    """Crops of unrelated tracks, each against each with no index; the most alike are scored."""
    recordings = connected(copies.find_copies(sketches), len(sketches))
    for steps in (13, 18, 24, 48, 140):
        owners, crops = zip(
            *(
                (recordings[number], whole[start : start + steps])
                for number, whole in enumerate(sketches)
                for start in range(0, len(whole) - steps + 1, 12)
            ),
            strict=True,
        )
        owners = np.array(owners)
        signs = np.unpackbits(crops, axis=2).reshape(len(crops), -1) - np.float32(0.5)
        scores, count = [], 0
        for start in range(0, len(crops), 1000):
            is_pair = owners[start : start + 1000, None] < owners
            products = np.where(is_pair, signs[start : start + 1000] @ signs.T, -np.inf)
            count += is_pair.sum()
            best = np.argwhere((products >= np.partition(products, -1000, None)[-1000]) & is_pair)
            scores += [copies.likeness(crops[start + i], crops[j], 0).score for i, j in best]
        print(f"{count:.1e} overlaps of {steps} steps: {tail(scores)}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=["pairs", "planted", "tail", "scale"])
    parser.add_argument("features", nargs="+", type=FeatureSet.open)
    parser.add_argument("--index", help="Sturm's index.txt for GTZAN")
    parser.add_argument("--plants", type=int, default=100, help="tracks to make copies of")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--tracks", type=int, nargs="+", default=[8000, 80000])
    options = parser.parse_args()
    first = options.features[0]
    seconds = frame_seconds(first.settings)
    sources = (levels for found in options.features for _, levels in stored_levels(found))
    if options.measure == "pairs":
        report_pairs(first, options.index)
    elif options.measure == "planted":
        report_planted(first, options.plants, options.kinds)
    elif options.measure == "tail":
        report_tail([sketch(levels, seconds) for levels in sources])
    else:
        plants = [
            [sketch_of(waveform, first.settings) for waveform in (original, changed["10 s of it"])]
            for original, changed in planted(first, options.plants)
        ]
        sources = list(sources)
        for count in options.tracks:
            report_scale(sources, plants, seconds, count)


if __name__ == "__main__":
    main()
