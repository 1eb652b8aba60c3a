"""What the networks share: their hidden layers, their examples and their training."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from genre_ray.classifiers.classifier import Classifier, TrainingSet
from genre_ray.classifiers.task import Task
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.sigmoid_stack import SigmoidStack
from genre_ray.features.layout import Layout
from genre_ray.training.checkpoints import Entry
from genre_ray.training.descent import Schedule, backpropagate, descend
from genre_ray.training.examples import Batch, Examples, View
from genre_ray.training.layers import Dense, Dropout, keep_all

if TYPE_CHECKING:  # the mathematics runs with torch and numpy alone
    from genre_ray.classifiers.methods import NetworkMethod

_BFLOAT16_FROM_WEIGHTS = 200_000  # below this, converting costs more than the products save


class Network(Classifier):
    """A classifier that starts with an encoder: a pre-trained one, or else random layers.

    `forward(examples, dropout)` gives the logits of rows of `view`.
    """

    view: View
    output: Dense

    def __init__(
        self, task: Task, layout: Layout, settings: NetworkMethod, encoder: Encoder | None
    ) -> None:
        super().__init__(task)
        self.layout, self.settings = layout, settings
        self.generator = torch.Generator().manual_seed(settings.seed)  # for the other layers
        if encoder is None:
            encoder = SigmoidStack(layout.width, settings.context, settings.layers, self.generator)
        self.encoder = encoder.for_fine_tuning()

    def prepare(self, training: Examples) -> torch.optim.Optimizer:
        """Fit the scalers, and give the optimiser."""
        raise NotImplementedError

    def fixed(self, rows: torch.Tensor) -> torch.Tensor:
        """The first steps of `forward` that training leaves unchanged, and so takes once."""
        return rows

    def tuned(self, values: torch.Tensor, dropout: Dropout) -> torch.Tensor:
        """The steps that follow `fixed`."""
        return self(values, dropout)

    def supervise(self, data: TrainingSet, class_weights: torch.Tensor | None = None) -> None:
        """Minimise the task's loss, stopping early on the validation tracks, given patience."""
        settings, workers, device = self.settings, data.workers, data.workers.device
        is_held = data.is_validation & bool(settings.patience)
        training, targets = self._examples(data, ~is_held)
        validation, held_targets = self._examples(data, is_held)
        self.output.bias.add_(self.task.first_logits(data.targets[~is_held]))
        optimizer = self.to(device).prepare(training)
        parameters = [p.requires_grad_() for own in optimizer.param_groups for p in own["params"]]
        is_small = sum(map(torch.numel, parameters)) < _BFLOAT16_FROM_WEIGHTS
        precision = "float32" if settings.precision == "auto" and is_small else settings.precision
        is_low = workers.dtype(precision) == torch.bfloat16
        weights = None if class_weights is None else class_weights.to(device)

        def loss(values: torch.Tensor, wanted: torch.Tensor, dropout: Dropout) -> torch.Tensor:
            with torch.autocast(values.device.type, torch.bfloat16, enabled=is_low):
                logits = self.tuned(values, dropout)
            return self.task.loss(logits.float(), wanted, weights)

        def set_gradients(batch: Batch) -> dict[str, torch.Tensor]:
            def dropout(values: torch.Tensor) -> torch.Tensor:
                is_kept = batch.uniform(*values.shape[1:]).ge_(settings.dropout)
                return values * is_kept.div_(1 - settings.dropout)

            own = loss(
                batch.values, targets[batch.track], dropout if settings.dropout else keep_all
            )
            return {"loss": backpropagate(own / batch.size, parameters, workers)}

        @torch.no_grad()
        def assess(epoch: int) -> Entry:
            total = torch.zeros((), device=device)
            for values, tracks in validation.chunks_and_tracks():
                total += loss(values, held_targets[torch.from_numpy(tracks).to(device)], keep_all)
            mean = workers.sum(total) / validation.count
            return {"validation_loss": float(mean)} if validation.count else {}

        cosine = torch.optim.lr_scheduler.CosineAnnealingLR
        schedule = Schedule(
            settings.epochs,
            settings.batch,
            settings.seed,
            settings.patience if validation.count else 0,
            cosine(optimizer, settings.epochs) if settings.schedule == "cosine" else None,
        )
        descend(self, optimizer, set_gradients, training, schedule, data.checkpointer, assess)
        self.cpu().requires_grad_(False)

    def _examples(self, data: TrainingSet, part: np.ndarray) -> tuple[Examples, torch.Tensor]:
        examples = Examples(
            data.tracks.take(part),
            self.view,
            data.workers,
            prepare=self.fixed,
            memory_share=part.mean(),
        )
        return examples, torch.from_numpy(data.targets[part]).to(data.workers.device)
