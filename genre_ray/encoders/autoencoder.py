"""One autoencoder or RBM layer: its weights, and its gradient derived by hand."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import torch

from genre_ray.storage.weights import Tensors
from genre_ray.training.examples import Batch
from genre_ray.training.layers import Scaler, glorot
from genre_ray.training.lbfgs import Evaluation
from genre_ray.training.workers import Workers

if TYPE_CHECKING:  # the mathematics runs with torch and numpy alone
    from genre_ray.encoders.stacking import Autoencoders

_ACTIVITY_FLOOR = 1e-6  # keeps the penalty finite for a unit that is always off, or always on


class Weights(NamedTuple):
    """Views into one flat vector, which is what optimisers and all-reduces want."""

    encoder: torch.Tensor  # (units, inputs)
    decoder: torch.Tensor  # (units, inputs)
    encoder_bias: torch.Tensor
    decoder_bias: torch.Tensor

    @classmethod
    def of(cls, flat: torch.Tensor, inputs: int) -> Weights:
        units = (len(flat) - inputs) // (2 * inputs + 1)
        encoder, decoder, *biases = flat.split([units * inputs] * 2 + [units, inputs])
        return cls(encoder.view(units, inputs), decoder.view(units, inputs), *biases)

    def encode(self, values: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.encoder_bias, values, self.encoder.T).sigmoid_()

    def unstandardised(self, scaler: Scaler) -> Weights:
        """The layer that does to plain inputs what this one does to them after `scaler`."""
        encoder = self.encoder / scaler.scale
        biases = (
            self.encoder_bias - encoder @ scaler.mean,
            self.decoder_bias * scaler.scale + scaler.mean,
        )
        return Weights(encoder, self.decoder * scaler.scale, *biases)


def initial_weights(inputs: int, units: int, seed: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    matrices = [glorot(units, inputs, generator).flatten() for _ in range(2)]
    return torch.cat([*matrices, torch.zeros(units + inputs)])


class Data(NamedTuple):
    chunks: Callable[[], Iterable[torch.Tensor]]  # this worker's rows
    rows: int  # over all workers
    inputs: int
    dtype: torch.dtype
    spare_bytes: Callable[[], float] = lambda: math.inf  # for codes kept between the two passes


def sparse_objective(
    flat: torch.Tensor, data: Data, settings: Autoencoders, workers: Workers
) -> Evaluation:
    """`_sparse_terms` as numbers, with a loss that all workers agree on."""
    terms, gradient = _sparse_terms(flat, data, settings, workers)
    numbers = dict(zip(terms, torch.stack([*terms.values()]).tolist(), strict=True))
    return Evaluation(numbers | {"loss": workers.agree(numbers["loss"])}, gradient)


def _sparse_terms(
    flat: torch.Tensor,
    data: Data,
    settings: Autoencoders,
    workers: Workers,
    corrupt: Callable[[torch.Tensor], torch.Tensor] = lambda values: values,
) -> tuple[Tensors, torch.Tensor]:
    """mean ½‖x̂ − x‖² + (λ/2)‖W‖² + β Σⱼ KL(ρ ‖ ρ̂ⱼ) and its gradient (equations 3 and 4).

    The decoder is linear, since a sigmoid cannot reach standardised input. The penalty is not
    linear in ρ̂, so a first pass finds ρ̂ over all workers and a second finds the gradient.
    Products are in `data.dtype`, and sums across chunks in float32 or better.
    """
    weights = Weights.of(flat.to(data.dtype), data.inputs)
    kept: dict[int, torch.Tensor] = {}
    kept_bytes = 0
    activity = flat.new_zeros(len(weights.encoder), dtype=torch.float64)
    for number, chunk in enumerate(data.chunks()):
        codes = weights.encode(corrupt(chunk))
        activity += _column_sums(codes)
        kept[number] = codes
        kept_bytes += codes.nbytes
        while kept and kept_bytes > data.spare_bytes():
            kept_bytes -= kept.popitem()[1].nbytes
    activity = (workers.sum(activity) / data.rows).clamp(_ACTIVITY_FLOOR, 1 - _ACTIVITY_FLOOR)
    rho, beta = settings.rho, settings.beta
    divergence = rho * (rho / activity).log() + (1 - rho) * ((1 - rho) / (1 - activity)).log()
    pull = (beta * ((1 - rho) / (1 - activity) - rho / activity)).to(data.dtype)

    gradient = torch.zeros_like(flat)
    slots = Weights.of(gradient, data.inputs)
    squares = activity.new_zeros(())
    for number, chunk in enumerate(data.chunks()):
        seen = corrupt(chunk)
        codes = kept.pop(number) if number in kept else weights.encode(seen)
        error = torch.addmm(weights.decoder_bias, codes, weights.decoder).sub_(chunk)
        back = torch.addmm(pull, error, weights.decoder.T)
        torch.ops.aten.sigmoid_backward.grad_input(back, codes, grad_input=back)
        slots.encoder.add_(back.T @ seen)
        slots.decoder.add_(codes.T @ error)
        slots.encoder_bias.add_(_column_sums(back))
        wide = error.to(flat.dtype)
        slots.decoder_bias.add_(wide.sum(0))
        squares += wide.square_().sum()
    workers.sum(gradient).div_(data.rows)

    matrices = flat[: 2 * weights.encoder.numel()]
    gradient[: len(matrices)].add_(matrices, alpha=settings.weight_decay)
    terms = {
        "reconstruction": workers.sum(squares) / (2 * data.rows),
        "sparsity": beta * divergence.sum(),
        "decay": settings.weight_decay / 2 * matrices.square().sum().double(),
    }
    loss = torch.stack([*terms.values()]).sum()
    return {"loss": loss, **terms, "mean_activation": activity.mean()}, gradient


def batch_objective(
    flat: torch.Tensor, batch: Batch, settings: Autoencoders, workers: Workers, *, is_first: bool
) -> tuple[Tensors, torch.Tensor]:
    """One mini-batch of any kind of layer. Its ρ̂ is the batch's, over all workers.

    The terms stay on the device, since reading one would make the host wait at every step.
    """
    values = batch.values
    if settings.autoencoder == "rbm":
        return _contrastive_divergence(flat, batch, settings, workers, gaussian=is_first)
    seen = values
    if settings.autoencoder == "denoising":  # Vincent et al. (2010), with masking noise
        seen = values * (batch.uniform(values.shape[1]) >= settings.noise)
    data = Data(lambda: [values], batch.size, values.shape[1], values.dtype)
    return _sparse_terms(flat, data, settings, workers, lambda _: seen)


def _contrastive_divergence(
    flat: torch.Tensor, batch: Batch, settings: Autoencoders, workers: Workers, *, gaussian: bool
) -> tuple[Tensors, torch.Tensor]:
    """CD-1 (Hinton, 2002). Visible units are Gaussian in the first layer, then Bernoulli.

    The weights are tied, so only the encoder's are used. The loss is the reconstruction error,
    which is for the log alone: CD-1 is not its gradient.
    """
    visible = batch.values
    weights = Weights.of(flat.to(visible.dtype), visible.shape[1])
    hidden = weights.encode(visible)
    sample = (batch.uniform(hidden.shape[1]) < hidden).to(visible.dtype)
    dream = torch.addmm(weights.decoder_bias, sample, weights.encoder)
    dream = dream if gaussian else dream.sigmoid_()
    echo = weights.encode(dream)

    gradient = torch.zeros_like(flat)
    slots = Weights.of(gradient, visible.shape[1])
    slots.encoder.add_(echo.T @ dream).sub_(hidden.T @ visible)
    slots.encoder_bias.add_(_column_sums(echo - hidden))
    slots.decoder_bias.add_(_column_sums(dream - visible))
    workers.sum(gradient).div_(batch.size)
    slots.encoder.add_(Weights.of(flat, visible.shape[1]).encoder, alpha=settings.weight_decay)
    sums = torch.stack([(dream - visible).float().square().sum() / 2, hidden.float().mean(1).sum()])
    error, activation = workers.sum(sums) / batch.size
    return {"loss": error, "reconstruction": error, "mean_activation": activation}, gradient


def _column_sums(values: torch.Tensor) -> torch.Tensor:
    return values.sum(0, dtype=torch.promote_types(values.dtype, torch.float32))
