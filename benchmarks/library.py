"""How good `similar` and `audit` are on labelled feature sets.

    python -m benchmarks.library FEATURES ... [--models MODEL ...] [--musicnn NPZ ...]

Give models that were trained on other music, and one NPZ of benchmarks/musicnn.py a feature set.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import genre_ray
from genre_ray.corpus import columns, tables
from genre_ray.evaluation.splits import labelled
from genre_ray.features.feature_set import INDEX, FeatureSet
from genre_ray.inference.neighbours import Neighbours

TOP, PLANTED_SHARE, PLANTINGS = 10, 0.05, 3


def precision(vectors, data):
    """The share of each track's nearest, by other artists, that are of its genre."""
    index, shares = Neighbours(vectors), []
    for number, (target, group) in enumerate(zip(data.targets, data.groups, strict=True)):
        ranked, _ = index.nearest(index[number], len(vectors))
        shares.append((data.targets[ranked[data.groups[ranked] != group][:TOP]] == target).mean())
    return np.mean(shares)


def musicnn(file, data):
    stored = np.load(file)
    by_name = dict(zip(stored["ids"], stored["embeddings"], strict=True))
    return np.stack([by_name[name] for name in data.tracks["id"].to_pylist()])


def planted(features, seed):
    """The share of wrong labels among as many of the list's first, and among twice as many."""
    random, genres = np.random.default_rng(seed), np.array(features.index["genre"])
    chosen = random.choice(len(genres), round(PLANTED_SHARE * len(genres)), replace=False)
    genres[chosen] = [random.choice(sorted(set(genres) - {own})) for own in genres[chosen]]
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(features.uri, Path(folder, "features"))
        tables.write_table(
            columns.put(features.index, "genre", pa.array(genres)), str(copy / INDEX)
        )
        listed = [
            row["id"] for row in genre_ray.audit(copy, out=Path(folder, "audit"))["mislabels"]
        ]
    wrong = set(features.index["id"].take(chosen).to_pylist())
    return [len(wrong.intersection(listed[: n * len(wrong)])) / len(wrong) for n in (1, 2)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+")
    parser.add_argument("--models", nargs="+", default=[])
    parser.add_argument("--musicnn", nargs="+")
    options = parser.parse_args()
    for number, features in enumerate(map(FeatureSet.open, options.features)):
        data = labelled(features.tracks, "genre", genre_ray.Splitting())
        assert len(data.tracks) == len(features.index)
        each = {
            model: np.stack(genre_ray.embed(model, features.uri)["embedding"].to_numpy())
            for model in options.models
        }
        if options.musicnn:
            each["musicnn"] = musicnn(options.musicnn[number], data)
        print(
            features.uri,
            *(f"{name}: {precision(v, data):.1%}" for name, v in each.items()),
            sep="\n  ",
        )
        first, twice = np.mean([planted(features, seed) for seed in range(PLANTINGS)], 0)
        print(f"  planted labels: {first:.0%} head the list, {twice:.0%} in twice as many rows")


if __name__ == "__main__":
    main()
