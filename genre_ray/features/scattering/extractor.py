"""`--features scattering`."""

from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from genre_ray.features.extractor import Extractor
from genre_ray.features.layout import Layout
from genre_ray.features.scattering.columns import check_shape, columns
from genre_ray.features.sketches import scattering_levels
from genre_ray.settings import CommaSeparated


class ScatteringExtractor(Extractor):
    provides: ClassVar = "scattering"
    uses_gpu: ClassVar = True

    q: Annotated[tuple[int, int], CommaSeparated] = Field(
        default=(8, 2), description="wavelets an octave in the two scattering banks"
    )
    window: int = Field(default=16384, description="scattering window in samples, a power of two")
    log: bool = Field(default=True, description="renormalise scattering and take logarithms")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_shape(self.q, self.window)
        return self

    @property
    def layout(self) -> Layout:
        hertz, width = self._shape()
        return Layout(width, self.window / 2 / self.sample_rate, range(1, 1 + len(hertz)))

    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        import torch  # a worker that only decodes needs none

        with torch.inference_mode():
            return _transform(self)(torch.from_numpy(waveform).to(device)).cpu().numpy()

    def levels(self, frames: np.ndarray) -> np.ndarray:
        return scattering_levels(frames, self._shape()[0], log=self.log)

    def _shape(self) -> tuple[list[float], int]:
        """The centre of each first-order wavelet in Hz, and the number of columns."""
        return _shape(self.q, self.window)


@cache
def _shape(q: tuple[int, int], window: int) -> tuple[list[float], int]:
    found = columns(q, window)
    return [column.center_hz or 0 for column in found if column.order == 1], len(found)


@cache
def _transform(settings: ScatteringExtractor) -> Any:
    from genre_ray.features.scattering.transform import Scattering

    return Scattering(**dict(settings))
