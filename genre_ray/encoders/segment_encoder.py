"""Encoders that give one code for a whole segment, from a few of its frames and its texture."""

import torch

from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.segments import SAMPLED_FRAMES, Segments
from genre_ray.training.layers import Dense, Dropout, Scaler, keep_all

OUTLIER = 6.0  # standard deviations; digital silence lies far beyond
TEXTURE_UNITS = 256


class SegmentEncoder(Encoder):
    view: Segments

    def __init__(self, view: Segments, units: int) -> None:
        super().__init__(view.width(view.layout), 1, units)
        self.view, self.entries = view, len(view.emphasis)

    def parts(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """(..., width) -> (..., frames, their width), and (..., entries) of texture."""
        frames, textures = rows[..., : -self.entries], rows[..., -self.entries :]
        return frames.unflatten(-1, (SAMPLED_FRAMES, -1)), textures

    def rescale(self, scaler: Scaler) -> None:
        """All frames are scaled alike, since they share their layers."""
        self.scaler.load_state_dict(scaler.state_dict())
        for statistic in self.scaler.buffers():
            frames, _ = self.parts(statistic)
            frames[:] = frames.mean(0)


class PooledFrames(SegmentEncoder):
    """The mean and spread of single frames' codes, and one layer on the texture."""

    def __init__(self, frames: Encoder, view: Segments, generator: torch.Generator) -> None:
        super().__init__(view, 2 * frames.units + TEXTURE_UNITS)
        self.frames, self.texture = frames, Dense(self.entries, TEXTURE_UNITS, generator)

    def codes(self, standardised: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        frames, textures = self.parts(standardised.clamp(-OUTLIER, OUTLIER))
        codes = self.frames.codes(frames)
        mean = codes.mean(-2)
        spread = (codes - mean[..., None, :]).abs().mean(-2)
        return torch.cat([mean, spread, self.texture(dropout(textures)).relu()], -1)

    def rescale(self, scaler: Scaler) -> None:
        super().rescale(scaler)
        # Steady frames are like those that the encoder learned from only once standardised.
        if not self.view.layout.paths:
            width = len(self.frames.scaler.mean)
            own = Scaler(width).to(scaler.mean.device)
            own.load_state_dict({name: t[:width] for name, t in self.scaler.named_buffers()})
            self.frames.rescale(own)
