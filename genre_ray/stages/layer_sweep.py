"""A sweep of a pretrained encoder's layers. They are extracted once, and tried by their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.evaluation.splits import Fold
from genre_ray.execution.tasks import run_each
from genre_ray.features.pretrained.extractor import HiddenLayers, PretrainedExtractor
from genre_ray.features.settings import Extraction
from genre_ray.fingerprints import fingerprint
from genre_ray.settings import shown
from genre_ray.stages.experiment import Experiment
from genre_ray.stages.fitting import Fit, held_out_by
from genre_ray.stages.search import sets_of_layers
from genre_ray.training.folds import deal
from genre_ray.training.tracks import Source
from genre_ray.training.workers import Workers

_FOLDS = 5

Layers = tuple[int, ...]
LayerSets = Annotated[
    tuple[HiddenLayers, ...],
    BeforeValidator(sets_of_layers),
    Field(description="a pretrained encoder's layers to try: 1,2,3 or 2/3/2,3 (default: all)"),
]


@dataclass(frozen=True)
class LayerSweep:
    scores: dict[Layers, float]
    measure: str  # the task's

    @property
    def best_layers(self) -> Layers:
        """A tie goes to the shallower, which is faster."""
        return max(self.scores, key=lambda layers: (self.scores[layers], -layers[-1]))

    def rows(self) -> list[dict[str, Any]]:
        return [{"hf_layers": shown(k), self.measure: v} for k, v in self.scores.items()]


def plan(
    sets: Sequence[Layers], extraction: Extraction, stored: Extraction | None
) -> tuple[Extraction, list[Layers]]:
    """What to extract, and what to try: several sets as they are, or one and each of its layers."""
    extractor = (stored or extraction).chosen
    if not isinstance(extractor, PretrainedExtractor):
        raise GenreRayError(f"--hf-layers does not apply to {(stored or extraction).features}")
    held = extractor.hf_layers if stored else tuple(range(len(extractor.checkpoint.units)))
    wanted = sorted({layer for layers in sets for layer in layers}) or held
    if lacking := set(wanted) - set(held):
        holder = "the feature set" if stored else extraction.features
        raise GenreRayError(f"{holder} has no layer {min(lacking)}, only {shown(held)}")
    alone = [] if sets[1:] else [(layer,) for layer in wanted]
    candidates = list(dict.fromkeys([*alone, *(sets or [extractor.hf_layers])]))
    return extraction if stored else extraction.with_(hf_layers=wanted), candidates


def try_layers(experiment: Experiment, candidates: list[Layers], most_tracks: int) -> LayerSweep:
    """Cross-validate the method on each. A given split's test tracks take no part."""
    inputs, data, task = experiment.inputs, experiment.training_set, experiment.data.task
    extractor, space, seed = inputs.features.settings.chosen, inputs.space, inputs.training.seed
    assert isinstance(extractor, PretrainedExtractor)
    rest = experiment.data.whole().rest
    # Shards are in random order already, so the first few are a sample.
    data = data.take(rest[np.argsort(data.tracks.block[rest], kind="stable")][:most_tracks])
    if (groups := len(set(data.groups))) < 2:
        raise GenreRayError("the tracks cannot be parted into folds: they are one artist's")
    dealt = deal(data.targets, data.groups, min(_FOLDS, groups), seed)
    masks = [dealt == number for number in np.unique(dealt)]
    folds = [Fold(np.flatnonzero(~m), np.zeros((~m).sum(), bool), np.flatnonzero(m)) for m in masks]

    fits: dict[Layers, list[Fit]] = {}
    for layers in candidates:
        layout, own = data.tracks.layout, extractor.columns(layers)
        columns = np.r_[own, layout.learned : layout.width]
        tracks = replace(
            data.tracks,
            sources=[partial(_narrowed, source, columns) for source in data.tracks.sources],
            layout=layout._replace(width=len(columns), learned=len(own)),
        )
        key = fingerprint(inputs.features.fingerprint, tracks.row.tolist(), layers)
        narrow = replace(data, tracks=tracks)
        fits[layers] = [Fit(inputs.training, task, narrow, key, f, None, space) for f in folds]

    pending = [fit for own in fits.values() for fit in own if not storage.is_file(fit.result_uri)]
    if pending:
        shared = space.shared(inputs.features.uri)
        on_cpus = space.resources.with_(workers=None, device="cpu")
        seconds = sum(fit.seconds for fit in pending)
        run_each(_run, pending, on_cpus, seconds=seconds, title="Sweeping", shared=shared)
    results = {layers: held_out_by(own) for layers, own in fits.items()}
    scores = {k: task.merit(held.probabilities, held.targets) for k, held in results.items()}
    return LayerSweep(scores, task.measure)


def _narrowed(source: Source, columns: np.ndarray) -> np.ndarray:
    return (source() if callable(source) else source).take(columns, 1)


def _run(fit: Fit, worker: Workers) -> None:
    fit.run(worker)
