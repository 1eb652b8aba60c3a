"""What the detector is fitted on, and what is kept from it to measure it."""

import argparse
import zlib
from pathlib import Path

import numpy as np
from joblib import Memory

import genre_ray
from benchmarks.not_music import recordings
from genre_ray import Extraction
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.musicality import spectra
from genre_ray.training.tracks import TrackFrames


def parser(description):
    found = argparse.ArgumentParser(description=description)
    found.add_argument("work", type=Path, help="a folder for what is computed once")
    found.add_argument("sounds", type=Path, help="see docs/not-music.md")
    found.add_argument("music", nargs="+", type=Path, help="feature sets, or audio")
    return found


def generator(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def heard(waveform):
    return spectra(Extraction().chosen.transform(waveform.astype(np.float32)))


class Material:
    def __init__(self, options):
        self._options, self.work, self.sounds = options, options.work.absolute(), options.sounds
        self.cached = Memory(self.work / "cache", verbose=0).cache

    def speech(self, source):
        return self.cached(recordings.speech)(self.sounds, source)

    def feature_sets(self):
        for number, path in enumerate(self._options.music):
            if FORMAT.is_at(str(path.absolute())):
                yield path.stem, FeatureSet.open(path)
            else:
                name = path.parent.name if path.stem == "tracks" else path.stem
                yield name, genre_ray.extract(path, out=self.work / f"features-{number}")


def is_held_out(features):
    """Half of the artists, by name alone, and so the same in every set. No artist means fitted."""
    artists = features.tracks["artist"].to_pylist()
    return np.array(
        [bool(name) and zlib.crc32(name.casefold().encode()) % 2 for name in artists], bool
    )


def excerpts(features, is_wanted):
    return (
        TrackFrames.of_set(features).take(np.flatnonzero(is_wanted)).mapped(lambda t: t[0].copy())
    )
