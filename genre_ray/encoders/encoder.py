"""A pre-trained stack of layers, with the scaler that its first layer expects."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from genre_ray.models.autoencoder import Weights
from genre_ray.models.examples import Neighbours, Scaler
from genre_ray.models.journal import Entry, Tensors, prefixed, under


class Layer(NamedTuple):
    weights: Weights
    history: list[Entry]  # one entry an iteration

    def summary(self) -> dict[str, Any]:
        units, inputs = self.weights.encoder.shape
        return {"inputs": inputs, "units": units, "iterations": len(self.history)} | self.history[
            -1
        ]


@dataclass(frozen=True)
class Encoder:
    scaler: Scaler
    layers: tuple[Layer, ...]
    context: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(layer.weights.encoder) for layer in self.layers)

    def codes(self, examples: torch.Tensor) -> torch.Tensor:
        """(examples, context * width) raw features -> (examples, units) of the top layer."""
        values = self.scaler(examples)
        for layer in self.layers:
            values = layer.weights.encode(values.to(layer.weights.encoder.dtype))
        return values

    def embed(self, frames: np.ndarray) -> np.ndarray:
        """One vector for a track: the mean of its frames' codes."""
        return self.codes(torch.tensor(Neighbours(self.context)(frames))).mean(0).numpy()

    def to(self, device: str, dtype: torch.dtype = torch.float32) -> "Encoder":
        layers = tuple(
            layer._replace(weights=Weights(*(part.to(device, dtype) for part in layer.weights)))
            for layer in self.layers
        )
        return replace(self, scaler=self.scaler.to(device), layers=layers)

    def tensors(self) -> Tensors:
        tensors = prefixed("scaler.", self.scaler._asdict())
        for number, layer in enumerate(self.layers):
            tensors |= prefixed(f"layer{number}.", layer.weights._asdict())
        return tensors

    @classmethod
    def of(cls, tensors: Tensors, histories: list[list[Entry]], context: int) -> "Encoder":
        layers = tuple(
            Layer(Weights(**under(f"layer{number}.", tensors)), history)
            for number, history in enumerate(histories)
        )
        return cls(Scaler(**under("scaler.", tensors)), layers, context)
