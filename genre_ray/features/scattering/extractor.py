"""`--features scattering`."""

from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from genre_ray.features.extractor import Extractor
from genre_ray.features.layout import Layout
from genre_ray.features.scattering.columns import check_shape, columns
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
        orders = self._orders()
        step = self.window / 2 / self.sample_rate
        return Layout(len(orders), step, range(1, 1 + orders.count(1)))

    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        import torch  # a worker that only decodes needs none

        with torch.inference_mode():
            return _transform(self)(torch.from_numpy(waveform).to(device)).cpu().numpy()

    def _orders(self) -> list[int]:
        return [column.order for column in columns(self.q, self.window)]


@cache
def _transform(settings: ScatteringExtractor) -> Any:
    from genre_ray.features.scattering.transform import Scattering

    return Scattering(**dict(settings))
