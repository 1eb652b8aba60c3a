"""The contract of every kind of features (docs/extending.md), and their registry."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np

from genre_ray.corpus import SAMPLE_RATE
from genre_ray.features.layout import Layout
from genre_ray.features.sketches import generic_levels, sketch
from genre_ray.registry import Registry
from genre_ray.settings import Settings

EXTRACTORS = Registry(
    "genre_ray.extractors",
    {
        "scattering": "genre_ray.features.scattering.extractor:ScatteringExtractor",
        "kymatio": "genre_ray.features.kymatio:KymatioExtractor",
        "spectrum": "genre_ray.features.spectra:SpectrumExtractor",
        "mfcc": "genre_ray.features.spectra:MfccExtractor",
        "hf:NAME": "genre_ray.features.pretrained.extractor:PretrainedExtractor",
    },
)


class Extractor(Settings):
    """Its fields are its settings. Feature sets outlive releases, so its frames never change."""

    sample_rate: ClassVar[int] = SAMPLE_RATE
    provides: ClassVar[str | None] = None  # what a method may ask for, as `Method.needs`
    default_method: ClassVar[str | None] = None  # if the usual one suits it less
    uses_gpu: ClassVar[bool] = False
    cost: ClassVar[float] = 0.0025  # core-seconds for a second of audio, decoding included

    @classmethod
    def canonical(cls, argument: str) -> str:
        """The one spelling of what follows the colon in `--features prefix:NAME`."""
        return argument

    @classmethod
    def named(cls, argument: str, **given: Any) -> Self:
        return cls(**given)

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        """Mono float32 (samples,) at `sample_rate` -> float32 (frames, width)."""

    def transform_each(self, waveforms: Iterable[np.ndarray], device: str) -> Iterator[np.ndarray]:
        """`transform` of each. It may read ahead, to work in batches."""
        return (self.transform(waveform, device) for waveform in waveforms)

    def prepare(self, *, trust_remote_code: bool = False) -> None:
        """Fetch what `transform` needs, or refuse. Called before any work, and on each worker."""

    def levels(self, frames: np.ndarray) -> np.ndarray:
        """(steps, bands) of log magnitudes, from which copies of a recording are recognised."""
        return generic_levels(frames)

    def sketch(self, frames: np.ndarray) -> np.ndarray:
        levels = self.levels(frames)
        return sketch(levels, self.layout.frame_seconds / (len(levels) // len(frames)))
