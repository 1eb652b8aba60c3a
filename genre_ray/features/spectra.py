"""`--features spectrum` and `--features mfcc`, as Kar and Ahuja use them."""

from typing import ClassVar

import numpy as np

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.features.extractor import Extractor
from genre_ray.features.layout import Layout
from genre_ray.features.sketches import mfcc_levels, spectrum_levels

_FFT_SIZE = 1024  # the paper says 512, but its 513 inputs need this
_HOP = 512
_MFCCS = 20


class SpectrumExtractor(Extractor):
    provides: ClassVar = "spectrum"
    layout: ClassVar = Layout(_FFT_SIZE // 2 + 1, _HOP / SAMPLE_RATE)

    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        import librosa

        return np.abs(librosa.stft(waveform, n_fft=_FFT_SIZE, hop_length=_HOP)).T

    def levels(self, frames: np.ndarray) -> np.ndarray:
        return spectrum_levels(frames)


class MfccExtractor(Extractor):
    """20 MFCCs, then their first and second differences."""

    provides: ClassVar = "mfcc"
    layout: ClassVar = Layout(3 * _MFCCS, _HOP / SAMPLE_RATE)

    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        import librosa

        mfcc = librosa.feature.mfcc(y=waveform, sr=SAMPLE_RATE, n_mfcc=_MFCCS, hop_length=_HOP)
        deltas = [librosa.feature.delta(mfcc, order=order, mode="nearest") for order in (1, 2)]
        return np.concatenate([mfcc, *deltas]).T

    def levels(self, frames: np.ndarray) -> np.ndarray:
        return mfcc_levels(frames)
