"""How often a label stays the same when the audio is changed and the music is not.

    python -m benchmarks.steadiness FEATURES [--folds 10] [--encoder ENCODER]

FEATURES is a labelled feature set whose audio is at hand. Each fold's model labels changed files of
its test tracks, as `predict` would. `--folds` does only so many of the ten.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from benchmarks.pretraining.sets import collection_of, copies_among
from benchmarks.pretraining.trials import fitted
from genre_ray import Training, load_audio
from genre_ray.corpus import SAMPLE_RATE as RATE
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.features.feature_set import FeatureSet
from genre_ray.inference.model import Model
from genre_ray.training.workers import Workers
from tests.signals import encode

CHANGES = {
    "unchanged": lambda clip: (clip, RATE),
    "−30 dB": lambda clip: (clip * 10**-1.5, RATE),
    "+6 dB": lambda clip: (2 * clip, RATE),
    # No longer than before, or the excerpt would be taken after the silence.
    "3 s of silence before": lambda clip: (np.pad(clip[: -3 * RATE], (3 * RATE, 0)), RATE),
    "last 2 s silent": lambda clip: (np.pad(clip[: -2 * RATE], (0, 2 * RATE)), RATE),
    "3 s fade-out": lambda clip: (
        clip * (np.arange(len(clip))[::-1] / (3 * RATE)).clip(0, 1),
        RATE,
    ),
    "MP3 at 64 kbit/s": lambda clip: (soxr.resample(clip, RATE, 44100), 44100),
    "sampled at 16 kHz": lambda clip: (soxr.resample(clip, RATE, 16000), 16000),
    "sampled at 8 kHz": lambda clip: (soxr.resample(clip, RATE, 8000), 8000),
    "5 s clip": lambda clip: (clip[len(clip) // 3 :][: 5 * RATE], RATE),
}


def written(folder, change, clip):
    """In 16 bits, unless that would clip."""
    samples, rate = CHANGES[change](clip)
    if "MP3" in change:
        return encode(folder / "clip.mp3", samples, rate, "libmp3lame", bit_rate=64_000)
    kind = "FLOAT" if np.abs(samples).max() > 1 else "PCM_16"
    soundfile.write(folder / "clip.wav", samples, rate, kind)
    return folder / "clip.wav"


def answers(features, folds, encoder, folder):
    collection, table = collection_of(features, copies_among([features]))
    method = Training().preferring(features.settings.chosen.default_method).method
    for rest, is_validation, test in collection.folds[:folds]:
        classifier = fitted(collection, rest, is_validation, Workers(), encoder, method=method)
        model = Model(classifier, features.settings, {"own_sounds": {}})
        for row in table.take(test).to_pylist():
            clip = load_audio(row["location"], offset=row["starts"][0], duration=30)
            for change in CHANGES:
                (found,) = model.predict(written(folder, change, clip))
                confidence = max(found.probabilities.values(), default=0)
                yield row["id"], change, row["genre"], found.label or "none", confidence


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--encoder")
    options = parser.parse_args()
    encoder = options.encoder and SavedEncoder.load(options.encoder).encoder
    with tempfile.TemporaryDirectory() as folder:
        rows = answers(FeatureSet.open(options.features), options.folds, encoder, Path(folder))
        table = pd.DataFrame(rows, columns=["id", "change", "genre", "label", "confidence"])
    before = table.groupby("id")["label"].transform("first")
    print(f"{table['id'].nunique()} tracks")
    print("| change | same label | right | mean confidence | commonest label | not_music |")
    for change, own in table.groupby("change", sort=False):
        labels = own["label"]
        shares = [labels == before[own.index], labels == own["genre"], own["confidence"]]
        shares += [labels == labels.mode()[0], labels == "none"]
        print(f"| {change} |", *(f"{100 * each.mean():.1f} |" for each in shares))


if __name__ == "__main__":
    main()
