"""What the objectives of the convolutional encoder share: its size, augmentation and training."""

import math
from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field

from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.convolutional import ConvolutionalEncoder, Say
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Layers, NoContext, Objective, Watcher
from genre_ray.encoders.segments import HOP, SAMPLED_FRAMES, VARIANTS, Passages
from genre_ray.features.layout import Layout
from genre_ray.training.checkpoints import Entry
from genre_ray.training.descent import Schedule, backpropagate, descend
from genre_ray.training.examples import Batch, Examples, row_count
from genre_ray.training.layers import Scaler
from genre_ray.training.muon import Muon
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.training.workload import Phase, Workload, texture_seconds

Passes = Annotated[int | None, Field(ge=1, description="passes over the data")]

# From so many hours of audio: the layers, and the batch.
_SIZES = {0: ((128, 512), 128), 100: ((192, 768), 512), 1000: ((256, 1024), 2048)}
_FEWEST_PASSES, _MOST_PASSES = 8, 60
_MUON = {"lr": 0.02, "weight_decay": 0.02, "orthogonal": True}
_TEXTURE_ADAM = {"lr": 5e-4, "weight_decay": 0.1}
_BIAS_ADAM = {"lr": 2e-3, "weight_decay": 0.0}
_FALLING_SHARE = 0.6  # of the passes, over which the rates fall to 0
_TEXTURE_DROPOUT = 0.3
_EQUALISER_CURVES, _EQUALISER_GAIN = 4, 0.3  # cosines over the bands, in deviations of order 1

Outputs = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]
"""(examples, ..., width) rows -> their augmented frames' outputs, and their textures'."""


class SelfSupervised(Objective):
    needs: ClassVar = "scattering"
    sizes_itself: ClassVar = True
    say: ClassVar[Say]
    revision: ClassVar = 2
    passes_at_ten_hours: ClassVar[int]
    masked_bands: ClassVar[int] = 0

    layers: Layers = _SIZES[0][0]
    context: NoContext = 1
    passes: Passes = None
    pass_batch: int = Field(default=128, ge=4, description="examples a step, over all workers")
    transpose: int = Field(
        default=2, ge=0, le=24, description="the most bands by which an example is shifted"
    )

    @property
    def steps(self) -> int:
        return self.passes or self.passes_at_ten_hours

    def sized_for(self, hours: float) -> dict[str, Any]:
        passes = round(self.passes_at_ten_hours * (10 / hours) ** 0.3)
        layers, batch = _SIZES[max(least for least in _SIZES if least <= hours)]
        return {
            "layers": layers,
            "pass_batch": batch,
            "passes": min(max(passes, _FEWEST_PASSES), _MOST_PASSES),
        }

    def workload(self, tracks: TrackFrames) -> Workload:
        view = Passages(tracks.layout, VARIANTS, hop=HOP)
        weights = sum(map(torch.numel, self.build(tracks.layout).parameters()))
        shape = row_count(tracks, view), view.width(tracks.layout), self.steps, self.pass_batch
        operations = 6 * SAMPLED_FRAMES * weights
        return Workload([Phase(*shape, weights, operations, texture_seconds(tracks))])

    def model_post_init(self, _: Any) -> None:
        if len(self.layers) != 2:
            raise ValueError("a convolutional encoder's --layers are channels,units, as in 128,512")

    def build(self, layout: Layout) -> ConvolutionalEncoder:
        return ConvolutionalEncoder(layout, self.layers[0], self.layers[1], self.seed)

    @abstractmethod
    def examples(self, tracks: TrackFrames, workers: Workers) -> Examples:
        """Their rows start with those of the encoder's view."""

    @abstractmethod
    def loss(self, batch: Batch, outputs: Outputs, workers: Workers) -> tuple[torch.Tensor, float]:
        """Its gradients sum over the workers, and so does its value times the number given."""

    def train(
        self,
        tracks: TrackFrames,
        workers: Workers,
        cache: EncoderCache,
        watch: Watcher | None = None,
    ) -> Encoder:
        encoder, examples = self.build(tracks.layout), self.examples(tracks, workers)
        width, dtype = len(encoder.scaler.mean), workers.dtype(self.precision)
        scaler = Scaler(width).to(workers.device)
        scaler.fit((chunk[:, :width] for chunk in examples.chunks()), workers)
        encoder.to(workers.device).rescale(scaler)
        encoder.fit_invariants(examples)
        encoder.set_say(self.say, len(tracks))
        parameters = list(encoder.requires_grad_().parameters())
        checkpointer = cache.checkpointer(self, workers)

        def set_gradients(batch: Batch) -> dict[str, torch.Tensor]:
            def outputs(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
                return self._outputs(encoder, encoder.scaler(rows).to(dtype), batch)

            loss, share = self.loss(batch, outputs, workers)
            return {"loss": backpropagate(loss, parameters, workers) * share}

        def assess(epoch: int) -> Entry:
            if watch:
                watch(epoch, deepcopy(encoder).cpu().restored(encoder.state_dict(), [[]]))
            return {}

        optimizer = _optimizer(encoder, dtype)
        falling = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda done: min(1, (1 - (done + 0.5) / self.steps) / _FALLING_SHARE)
        )
        batch = self.pass_batch // (examples.crop or 1)
        schedule = Schedule(self.steps, batch, self.seed, scheduler=falling)
        descend(encoder, optimizer, set_gradients, examples, schedule, checkpointer, assess)
        encoder.histories = [checkpointer.history]
        return encoder

    def _outputs(
        self, encoder: ConvolutionalEncoder, rows: torch.Tensor, batch: Batch
    ) -> tuple[torch.Tensor, torch.Tensor]:
        (frames, textures), each = encoder.parts(rows), rows.shape[:-1]
        noise = batch.uniform(*each[1:], 3 + _EQUALISER_CURVES).flatten(0, -2)
        grid = augmented(
            encoder.grid(frames.flatten(0, -3)), noise, self.transpose, self.masked_bands
        )
        is_kept = batch.uniform(*textures.shape[1:]).ge_(_TEXTURE_DROPOUT)
        with torch.autocast(rows.device.type, torch.bfloat16, enabled=rows.dtype != torch.float32):
            heard = encoder.of_grid(grid).unflatten(0, each)
            summed_up = encoder.of_textures(textures * is_kept.div_(1 - _TEXTURE_DROPOUT))
        return heard.float(), summed_up.float()


def augmented(grid: torch.Tensor, noise: torch.Tensor, shift: int, masked: int) -> torch.Tensor:
    """Each of (n, frames, bands, 1 + rates) transposed, equalised, and with a few bands blank.

    `noise` is (n, 3 + curves), uniform in [0, 1).
    """
    (count, frames, height, _), device = grid.shape, grid.device
    bands = torch.arange(height, device=device)
    shifts, lowest, share, gains = noise.tensor_split([1, 2, 3], 1)
    sources = (bands + (shifts * (2 * shift + 1)).long() - shift).clamp(0, height - 1)
    firsts = torch.arange(count * frames, device=device).view(count, frames, 1) * height
    grid = grid.flatten(0, 2).index_select(0, (firsts + sources[:, None]).flatten()).view_as(grid)
    curves = torch.cos(
        torch.arange(gains.shape[1], device=device)[:, None] * bands * math.pi / height
    )
    grid[..., 0] += (_EQUALISER_GAIN * (2 * gains - 1) @ curves)[:, None]
    if masked:
        above = bands - lowest * height
        grid *= ((above < 0) | (above >= share * masked))[:, None, :, None]
    return grid


def _optimizer(encoder: ConvolutionalEncoder, dtype: torch.dtype) -> Muon:
    """The convolutions learn faster by Muon, which would be too dear for the wide texture."""
    named = dict(encoder.named_parameters())
    biases = [named.pop(name) for name in list(named) if name.endswith("bias")]
    textures = [named.pop(name) for name in list(named) if name.startswith("texture")]
    groups = [(_MUON, [*named.values()]), (_TEXTURE_ADAM, textures), (_BIAS_ADAM, biases)]
    return Muon([settings | {"params": members} for settings, members in groups], dtype)
