"""The default method: a network that pools over time, averaged with an SVM on texture."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from genre_ray.models.calibration import calibrate, class_weights
from genre_ray.models.classifier import Lesson, Verdict
from genre_ray.models.examples import Neighbours, Scaler
from genre_ray.models.journal import Tensors, prefixed, under
from genre_ray.models.network import (
    Drop,
    context_of,
    dense,
    examples_of,
    keep_all,
    linear,
    sigmoid_stack,
    stack_width,
    standardised,
    supervise,
    through_stack,
    trainable,
)
from genre_ray.models.optimizers import AdamW
from genre_ray.models.svm import fit_svm, svm_logits
from genre_ray.models.texture import emphasis, texture

SVM_TRACKS = 4000
"""The SVM learns from no more than this, so the whole costs time in proportion to the tracks."""

_SEGMENT_FRAMES = 40  # 15 s
_SEGMENT_HOP = 10
_SEGMENTS_AT_ONCE = 8  # bounds the memory that a long track takes
_SAMPLED_FRAMES = 8
_TEXTURE_UNITS = 256
_OUTLIER = 6.0  # standard deviations; digital silence lies far beyond


@dataclass(frozen=True)
class Segments:
    """One example a segment: a few of its frames side by side, then its texture."""

    bands: int
    context: int

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        length = min(len(frames), _SEGMENT_FRAMES)
        count = int(self.count(np.array(len(frames))))
        starts = np.linspace(0, len(frames) - length, count).astype(int)[:, None]
        phases = (np.arange(count)[:, None] % 5 + 0.5) / 5  # overlapping segments sample others
        centers = starts + (np.arange(_SAMPLED_FRAMES) + phases) * length / _SAMPLED_FRAMES
        sampled = Neighbours(self.context).at(frames, centers.astype(int).ravel())
        batches = np.array_split(starts + np.arange(length), -(-count // _SEGMENTS_AT_ONCE))
        textures = [texture(frames[segments], self.bands) for segments in batches]
        return np.hstack([sampled.reshape(count, -1), np.concatenate(textures)])

    def count(self, frames: np.ndarray) -> np.ndarray:
        return 1 + np.maximum(frames - _SEGMENT_FRAMES, 0) // _SEGMENT_HOP

    def width(self, frame_width: int) -> int:
        return _SAMPLED_FRAMES * self.context * frame_width + len(emphasis(frame_width, self.bands))


class TextureNet:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self._segments = Segments(int(tensors["bands"]), int(tensors["context"]))
        self._svm = under("svm.", tensors)

    @classmethod
    def fit(cls, lesson: Lesson) -> Self | None:
        settings, tracks = lesson.settings, lesson.tracks
        weights = class_weights(tracks.labels, lesson.classes, settings.value("balance"))
        tensors = cls._fit_network(lesson, weights)
        if not lesson.team.leads:
            return None
        tensors |= {"gain": torch.tensor(1.0), "bias": torch.zeros(lesson.classes)}
        if settings.value("patience") and lesson.is_validation.any():
            held, network = tracks.take(lesson.is_validation), cls(tensors)
            scores = np.stack(held.mapped(lambda frames: network._network_logits(frames).numpy()))
            tensors["gain"], tensors["bias"] = calibrate(
                torch.from_numpy(scores), held.labels, weights
            )
        if share := settings.value("svm_share"):
            tensors |= prefixed("svm.", _fit_texture_svm(lesson) | {"share": torch.tensor(share)})
        return cls(tensors)

    def classify(self, frames: np.ndarray) -> Verdict:
        logits = self._network_logits(frames)
        if self._svm:
            vector = torch.from_numpy(texture(frames, self._segments.bands))
            logits = logits.lerp(svm_logits(self._svm, vector), self._svm["share"])
        return Verdict(logits.softmax(0).numpy())

    def embed(self, frames: np.ndarray) -> np.ndarray:
        return self._pooled(torch.from_numpy(self._segments(frames))).mean(0).numpy()

    @classmethod
    def _fit_network(cls, lesson: Lesson, by_class: torch.Tensor) -> Tensors:
        settings, device = lesson.settings, lesson.team.device
        view = Segments(lesson.bands, context_of(lesson))
        training, validation = examples_of(lesson, view)
        scaler = Scaler.fit(training.chunks(), training.width, lesson.team)
        frame_width = view.context * lesson.tracks.width
        sampled = _SAMPLED_FRAMES * frame_width
        for statistic in scaler:  # the sampled frames share their layers, so also their scaling
            statistic[:sampled] = (
                statistic[:sampled].view(-1, frame_width).mean(0).repeat(_SAMPLED_FRAMES)
            )

        generator = torch.Generator().manual_seed(settings.seed)
        weights = sigmoid_stack(lesson, Scaler(*(s[:frame_width] for s in scaler)), generator)
        weights |= dense("texture", _TEXTURE_UNITS, training.width - sampled, generator)
        weights |= dense(
            "output", lesson.classes, 2 * stack_width(weights) + _TEXTURE_UNITS, generator
        )
        weights = trainable(weights, device)
        shape = {"bands": torch.tensor(view.bands), "context": torch.tensor(view.context)}
        network = cls(weights | scaler._asdict() | shape)
        optimizer = AdamW(
            weights.values(), rate=settings.value("rate"), decay=settings.value("decay")
        )
        supervise(
            lesson, network._logits, weights, optimizer, training, validation, by_class.to(device)
        )
        return {name: tensor.detach().cpu() for name, tensor in network.tensors.items()}

    def _network_logits(self, frames: np.ndarray) -> torch.Tensor:
        """The segments' mean log-probability, calibrated."""
        scores = self._logits(torch.from_numpy(self._segments(frames))).log_softmax(1).mean(0)
        return self.tensors["gain"] * scores + self.tensors["bias"]

    def _logits(self, examples: torch.Tensor, drop: Drop = keep_all) -> torch.Tensor:
        return linear(self.tensors, "output", drop(self._pooled(examples, drop)))

    def _pooled(self, examples: torch.Tensor, drop: Drop = keep_all) -> torch.Tensor:
        values = standardised(self.tensors, examples).clamp_(-_OUTLIER, _OUTLIER)
        frame_width = self.tensors["hidden0.weight"].shape[1]
        sampled = _SAMPLED_FRAMES * frame_width
        codes = through_stack(
            self.tensors, values[:, :sampled].unflatten(1, (_SAMPLED_FRAMES, frame_width))
        )
        mean = codes.mean(1)
        spread = (codes - mean[:, None]).abs().mean(1)
        textures = linear(self.tensors, "texture", drop(values[:, sampled:])).relu()
        return torch.cat([mean, spread, textures], 1)


def _fit_texture_svm(lesson: Lesson) -> Tensors:
    labels = lesson.tracks.labels
    # Past the limit, the commonest classes give up tracks first.
    order = np.random.default_rng(lesson.settings.seed).permutation(len(labels))
    rank = np.empty(len(labels), int)
    for label in np.unique(labels):
        rank[labels[order] == label] = np.arange(np.count_nonzero(labels == label))
    chosen = np.sort(order[np.argsort(rank, kind="stable")[:SVM_TRACKS]])
    tracks = lesson.tracks.take(chosen)
    vectors = np.stack(tracks.mapped(lambda frames: texture(frames, lesson.bands)))
    # Calibrated for the classes' shares in the whole set, not in this sample.
    shares = np.bincount(labels, minlength=lesson.classes).clip(min=1)
    sampled = np.bincount(tracks.labels, minlength=lesson.classes).clip(min=1)
    weights = class_weights(labels, lesson.classes, lesson.settings.value("balance"))
    weights = weights * torch.from_numpy(shares / sampled * len(chosen) / len(labels)).float()
    return fit_svm(
        torch.from_numpy(vectors),
        tracks.labels,
        lesson.groups[chosen],
        lesson.classes,
        emphasis=torch.from_numpy(emphasis(tracks.width, lesson.bands)),
        weights=weights,
    )
