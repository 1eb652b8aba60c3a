"""`--features scattering`."""

from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from genre_ray.features.extractor import Extractor
from genre_ray.features.layout import Layout, Paths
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
        return _layout(self)

    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        import torch  # a worker that only decodes needs none

        with torch.inference_mode():
            return _transform(self)(torch.from_numpy(waveform).to(device)).cpu().numpy()

    def levels(self, frames: np.ndarray) -> np.ndarray:
        first_order = self.paths().columns[1 : self.layout.bands.stop]
        return scattering_levels(frames, [c.center_hz or 0 for c in first_order], log=self.log)

    def paths(self) -> Paths:
        epsilon = 2**-20 * (self.window / 2) ** 0.5
        return Paths(columns(self.q, self.window), epsilon * self.log, is_relative=self.log)


@cache
def _layout(extractor: ScatteringExtractor) -> Layout:
    paths, step = extractor.paths(), extractor.window / 2 / extractor.sample_rate
    bands = sum(column.order == 1 for column in paths.columns)
    return Layout(len(paths.columns), step, range(1, 1 + bands), paths)


@cache
def _transform(settings: ScatteringExtractor) -> Any:
    from genre_ray.features.scattering.transform import Scattering

    return Scattering(**dict(settings))
