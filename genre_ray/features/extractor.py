"""The contract of every kind of features (docs/extending.md), and their registry."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.features.layout import Layout
from genre_ray.features.sketches import generic_levels
from genre_ray.registry import Registry
from genre_ray.settings import Settings

EXTRACTORS = Registry(
    "genre_ray.extractors",
    {
        "scattering": "genre_ray.features.scattering.extractor:ScatteringExtractor",
        "kymatio": "genre_ray.features.kymatio:KymatioExtractor",
        "spectrum": "genre_ray.features.spectra:SpectrumExtractor",
        "mfcc": "genre_ray.features.spectra:MfccExtractor",
    },
)


class Extractor(Settings):
    """Its fields are its settings. Feature sets outlive releases, so its frames never change."""

    sample_rate: ClassVar[int] = SAMPLE_RATE
    provides: ClassVar[str | None] = None  # what a method may ask for, as `Method.needs`
    uses_gpu: ClassVar[bool] = False
    cost: ClassVar[float] = 0.0025  # core-seconds for a second of audio, decoding included

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        """Mono float32 (samples,) at `sample_rate` -> float32 (frames, width)."""

    def levels(self, frames: np.ndarray) -> np.ndarray:
        """(frames, bands) of log magnitudes, from which copies of a recording are recognised."""
        return generic_levels(frames)
