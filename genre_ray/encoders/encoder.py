"""The contract of every encoder (docs/extending.md): frames in, codes out."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from genre_ray.storage.weights import Tensors
from genre_ray.training.checkpoints import Entry
from genre_ray.training.examples import Neighbours, View
from genre_ray.training.layers import Dropout, Scaler, keep_all
from genre_ray.training.tracks import as_excerpts


class Encoder(nn.Module, ABC):
    """Gives a frame's code from it and its neighbours. Its `state_dict` is all that is saved."""

    def __init__(self, frame_width: int, context: int, units: int) -> None:
        super().__init__()
        self.context, self.units = context, units
        self.view: View = Neighbours(context)  # makes its input
        self.scaler = Scaler(context * frame_width)
        self.histories: list[list[Entry]] = []  # of its training, one a stage

    @abstractmethod
    def codes(self, standardised: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        """(..., context * width), after `scaler` -> (..., units)."""

    def forward(self, frames: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        return self.codes(self.scaler(frames), dropout)

    def embed(self, track: np.ndarray) -> np.ndarray:
        """(units,): the mean of a track's codes."""
        return self(torch.tensor(self.view(as_excerpts(track)))).mean(0).numpy()

    def sample(self, track: np.ndarray, count: int) -> np.ndarray:
        """Rows of `view` for a probe, spread evenly: at most `count`, and always as many."""
        places = (np.arange(count) + 0.5) / count * len(track) * track.shape[1]
        excerpt, frame = np.divmod(places.astype(int), track.shape[1])
        return Neighbours(self.context).at(track, frame)[excerpt, np.arange(count)]

    def raw(self, rows: torch.Tensor) -> torch.Tensor:
        """The part of its input that its codes must beat, to be worth having."""
        return rows.unflatten(-1, (self.context, -1))[..., self.context // 2, :]

    def restored(self, tensors: Tensors, histories: list[list[Entry]]) -> Self:
        self.load_state_dict(tensors)
        self.histories = histories
        return self.eval().requires_grad_(False)

    def for_fine_tuning(self) -> Self:
        """A copy without whatever only pre-training needed."""
        return deepcopy(self)

    def rescale(self, scaler: Scaler) -> None:
        """Take on the labelled frames' `scaler`, if that can be done without changing the codes."""

    def summary(self) -> list[dict[str, Any]]:
        return [{"iterations": len(history)} | history[-1] for history in self.histories]
