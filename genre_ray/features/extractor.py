"""Each kind of feature behind one contract: a waveform in, (frames, width) float32 out."""

import math
import warnings
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.features.scattering import Scattering
from genre_ray.features.settings import Extraction

_FFT_SIZE = 1024  # Kar and Ahuja say 512, but their 513 inputs need this
_FFT_HOP = 512
_MFCCS = 20
_KYMATIO_SAMPLES = 30 * SAMPLE_RATE


class Extractor(NamedTuple):
    transform: Callable[[np.ndarray], np.ndarray]
    hop: int  # samples between frames


@cache
def extractor(settings: Extraction, device: str = "cpu") -> Extractor:
    if settings.features == "spectrum":
        return Extractor(_spectrum, _FFT_HOP)
    if settings.features == "mfcc":
        return Extractor(_mfcc, _FFT_HOP)
    scattering = Scattering(q=settings.q, window=settings.window, log=settings.log)
    if settings.features == "kymatio":
        return Extractor(partial(_kymatio, settings, device), scattering.hop)

    def scatter(waveform: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return scattering(torch.from_numpy(waveform).to(device)).cpu().numpy()

    return Extractor(scatter, scattering.hop)


def column_orders(settings: Extraction) -> list[int]:
    """Each column's order of scattering. Other features have none."""
    if settings.features == "scattering":
        return [column.order for column in Scattering(q=settings.q, window=settings.window).columns]
    if settings.features == "kymatio":
        hop = settings.window // 2  # the shortest transform is far the quickest to build
        return _kymatio_transform(settings.q, hop, hop, "cpu").meta()["order"].tolist()
    return []


def first_order_bands(settings: Extraction) -> int:
    """How many columns after column 0 are first-order scattering."""
    return column_orders(settings).count(1)


def _spectrum(waveform: np.ndarray) -> np.ndarray:
    import librosa

    return np.abs(librosa.stft(waveform, n_fft=_FFT_SIZE, hop_length=_FFT_HOP)).T


def _mfcc(waveform: np.ndarray) -> np.ndarray:
    """20 MFCCs, then their first and second differences."""
    import librosa

    mfcc = librosa.feature.mfcc(y=waveform, sr=SAMPLE_RATE, n_mfcc=_MFCCS, hop_length=_FFT_HOP)
    deltas = [librosa.feature.delta(mfcc, order=order, mode="nearest") for order in (1, 2)]
    return np.concatenate([mfcc, *deltas]).T


def _kymatio(settings: Extraction, device: str, waveform: np.ndarray) -> np.ndarray:
    """kymatio is built for one length, so other audio is mirrored or cut to fit it."""
    hop = settings.window // 2
    size = max(_KYMATIO_SAMPLES, 16 * hop)
    transform = _kymatio_transform(settings.q, hop, size, device)
    margin = 0 if len(waveform) <= size else 3
    kept = math.ceil(size / hop) if not margin else size // hop - 2 * margin
    frames = math.ceil(len(waveform) / hop)
    starts = range(0, frames * hop, kept * hop)
    padded = np.pad(waveform, (margin * hop, max(0, starts[-1] + size - len(waveform))), "reflect")
    with torch.inference_mode():
        blocks = [transform(torch.from_numpy(padded[s : s + size]).to(device)) for s in starts]
    values = torch.cat([block[:, margin : margin + kept] for block in blocks], 1).T[:frames]
    return ((values.abs() + 2**-20).log() if settings.log else values).cpu().numpy()


@lru_cache(maxsize=2)
def _kymatio_transform(q: tuple[int, int], hop: int, size: int, device: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        # `kymatio.torch` also imports the 3-D transform, which fails on SciPy 1.17.
        from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

        return ScatteringTorch1D(J=round(math.log2(hop)), shape=size, Q=q, T=hop).to(device)
