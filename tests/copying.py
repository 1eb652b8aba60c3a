"""Copies of audio, and sketches straight from a waveform."""

from functools import cache, partial

from genre_ray.features.extractors import _kymatio_transform, extractor

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.corpus.audio import load_audio
from genre_ray.features import sketches
from genre_ray.features.scattering import Scattering
from genre_ray.features.settings import Extraction
from tests.signals import encode


def as_mp3(waveform, folder, *, kilobits):
    options = {"layout": "mono", "bit_rate": 1000 * kilobits}
    return load_audio(encode(folder / "copy.mp3", waveform, SAMPLE_RATE, "libmp3lame", **options))


@cache
def levels_of(settings):
    if settings.features == "scattering":
        columns = Scattering(q=settings.q, window=settings.window).columns
        centers_hz = [column.center_hz for column in columns if column.order == 1]
    elif settings.features == "kymatio":
        hop = settings.window // 2
        meta = _kymatio_transform(settings.q, hop, hop, "cpu").meta()
        centers_hz = meta["xi"][meta["order"] == 1, 0] * SAMPLE_RATE
    else:
        return {"spectrum": sketches.spectrum_levels, "mfcc": sketches.mfcc_levels}[
            settings.features
        ]
    return partial(sketches.scattering_levels, centers_hz=centers_hz, log=settings.log)


def sketch_of(waveform, settings=Extraction(), levels=None):
    transform, hop = extractor(settings)
    return sketches.sketch((levels or levels_of(settings))(transform(waveform)), hop / SAMPLE_RATE)
