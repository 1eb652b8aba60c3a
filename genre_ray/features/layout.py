"""What an encoder or a method may know of the frames that it is given."""

from typing import NamedTuple


class Layout(NamedTuple):
    width: int  # columns a frame
    frame_seconds: float  # from one frame to the next
    bands: range = range(0)  # the columns, if any, that are a spectrum on a logarithmic axis
