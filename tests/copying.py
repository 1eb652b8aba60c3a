"""Copies of audio, and sketches straight from a waveform."""

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.corpus.audio import load_audio
from genre_ray.features import sketches
from genre_ray.features.settings import Extraction
from tests.signals import encode


def as_mp3(waveform, folder, *, kilobits):
    options = {"layout": "mono", "bit_rate": 1000 * kilobits}
    return load_audio(encode(folder / "copy.mp3", waveform, SAMPLE_RATE, "libmp3lame", **options))


def sketch_of(waveform, settings=Extraction(), levels=None):
    extractor = settings.chosen
    found = (levels or extractor.levels)(extractor.transform(waveform))
    return sketches.sketch(found, extractor.layout.frame_seconds)
