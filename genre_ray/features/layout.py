"""What an encoder or a method may know of the frames that it is given."""

from typing import NamedTuple

import numpy as np

from genre_ray.features.scattering.columns import Column


class Paths(NamedTuple):
    """How to get the magnitudes back from frames of scattering."""

    columns: tuple[Column, ...]
    epsilon: float  # frames are log(magnitude + epsilon), or plain magnitudes if this is 0
    is_relative: bool  # whether order 2 was first divided by its parent + epsilon


class Layout(NamedTuple):
    width: int  # columns a frame
    frame_seconds: float  # from one frame to the next
    bands: range = range(0)  # the columns, if any, that are a spectrum on a logarithmic axis
    paths: Paths | None = None  # if the frames are scattering
    modulations: tuple[tuple[int, int], ...] = ()  # if steadied: each later column's band and rate
    learned: int = 0  # the first columns, if any, that come from a pretrained encoder
    folded: Layout | None = None  # if the others are several shorter frames, side by side

    @property
    def plain(self) -> Layout | None:
        """Of what is not `learned`, if anything."""
        return self.folded if self.learned else self

    def parts(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., frames, width) -> the `learned` columns, and the rest as frames of `plain`."""
        learned, others = np.split(frames, [self.learned], -1)
        if self.folded:
            others = others.reshape(*frames.shape[:-2], -1, self.folded.width)
        return learned, others
