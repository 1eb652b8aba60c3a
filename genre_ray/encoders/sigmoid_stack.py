"""The papers' encoder: fully connected sigmoid layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import nn

from genre_ray.encoders.encoder import Encoder
from genre_ray.training.layers import Dropout, Scaler, affine, glorot, keep_all


class SigmoidLayer(nn.Module):
    """Its tensors are named as `autoencoder.Weights` names them."""

    def __init__(self, inputs: int, units: int, generator: torch.Generator) -> None:
        super().__init__()
        self.encoder = nn.Parameter(glorot(units, inputs, generator), False)
        self.encoder_bias = nn.Parameter(torch.zeros(units), False)
        self.decoder = nn.Buffer(torch.zeros(units, inputs))
        self.decoder_bias = nn.Buffer(torch.zeros(inputs))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return affine(values, self.encoder, self.encoder_bias).sigmoid()


class SigmoidStack(Encoder):
    def __init__(
        self, frame_width: int, context: int, sizes: Sequence[int], generator: torch.Generator
    ) -> None:
        widths = [context * frame_width, *sizes]
        super().__init__(frame_width, context, widths[-1])
        self.layers = [SigmoidLayer(*shape, generator) for shape in pairwise(widths)]
        for number, layer in enumerate(self.layers):
            self.add_module(f"layer{number}", layer)

    def codes(self, standardised: torch.Tensor, dropout: Dropout = keep_all) -> torch.Tensor:
        for layer in self.layers:
            standardised = dropout(layer(standardised))
        return standardised

    def for_fine_tuning(self) -> Self:
        copy = super().for_fine_tuning()
        for layer in copy.layers:
            del layer.decoder, layer.decoder_bias
        return copy

    def rescale(self, scaler: Scaler) -> None:
        if self.histories:  # random weights have no codes to keep
            self.layers[0].encoder_bias.add_(self.layers[0].encoder @ self.scaler(scaler.mean))
            self.layers[0].encoder.mul_(scaler.scale / self.scaler.scale)
        self.scaler.load_state_dict(scaler.state_dict())

    def summary(self) -> list[dict[str, Any]]:
        shapes = (layer.encoder.shape for layer in self.layers)
        return [
            {"inputs": inputs, "units": units} | training
            for (units, inputs), training in zip(shapes, super().summary(), strict=True)
        ]
