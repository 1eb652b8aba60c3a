"""The evaluate stage: cross-validation, one Ray task a fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from genre_ray import storage
from genre_ray.evaluation import metrics, report
from genre_ray.evaluation.metrics import Outcome
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import Fold, Labelled, labelled
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.models.settings import METHODS, MethodName, Pretraining, Training
from genre_ray.stages import cluster
from genre_ray.stages.fitting import Start, fits_for, outcome_of, settings_in_use
from genre_ray.stages.fold_tasks import run_folds
from genre_ray.stages.inputs import gather, without_labelled
from genre_ray.stages.settings import Resources
from genre_ray.stages.workspace import Workspace


@cluster.ray_scope()
def evaluate(
    source: storage.Uri,
    *,
    out: storage.Uri,
    encoder: storage.Uri | None = None,
    unlabelled: storage.Uri | None = None,
    pretrain_in_folds: bool = False,
    compare: Sequence[MethodName] = (),
    training: Training = Training(),
    splitting: Splitting = Splitting(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
) -> dict[str, Any]:
    """Cross-validate a method, and those in `compare` on the same folds. Returns the metrics."""
    space = Workspace.claim(out, "evaluate", resources, reading=source)
    inputs = gather(
        source,
        space,
        training,
        extraction,
        pretraining,
        encoder=encoder,
        unlabelled=unlabelled,
        in_folds=pretrain_in_folds,
    )
    inputs, notes = without_labelled(inputs)
    features, tracks = inputs.features, inputs.features.tracks
    shared = {name: getattr(training, name) for name in ("label", "precision", "seed")}
    rivals = []
    for method in dict.fromkeys(compare):
        rival, own = Training(method=method, **shared), features
        if features.settings.features not in METHODS[method].features:
            excerpt = features.settings.model_dump(exclude=set(features.settings.shaping()))
            own = gather(source, space, rival, Extraction(**excerpt)).features
            tracks = tracks.filter(pc.is_in(tracks["id"], own.tracks["id"]))
        rivals.append((rival, own))

    data = labelled(tracks, training.label, splitting)
    folds = data.folds()
    starts = [inputs.recipe if pretrain_in_folds else inputs.pretrained(space)] * len(folds)
    outcome = cross_validate(features, data, folds, starts, training, space)
    results = summarise(features, data, folds, starts, training, outcome, notes)
    for rival, own in rivals:
        its_starts = starts if METHODS[rival.method].takes_encoder else [None] * len(folds)
        other = cross_validate(own, data, folds, its_starts, rival, space)
        gain = metrics.paired_difference(outcome.is_right, other.is_right, outcome.groups)
        results["comparison"].append(
            {"method": rival.method} | metrics.score(other, data.classes) | gain
        )
    report.write_results(space.root, results, data, outcome, features.failures)
    return results


def cross_validate(
    features: FeatureSet,
    data: Labelled,
    folds: Sequence[Fold],
    starts: Sequence[Start],
    training: Training,
    space: Workspace,
) -> Outcome:
    """Each fold leaves its result in the cache, so a restart does only the rest."""
    fits = fits_for(features, data, folds, starts, training, space)
    if pending := [fit for fit in fits if not storage.is_file(fit.result_uri)]:
        space.check_shared(FORMAT.uri(features.uri))
        run_folds(pending, f"Cross-validating {training.method}", space.resources)
    return outcome_of(fits, data, folds)


def summarise(
    features: FeatureSet,
    data: Labelled,
    folds: list[Fold],
    starts: Sequence[Start],
    training: Training,
    outcome: Outcome,
    notes: list[str],
) -> dict[str, Any]:
    """The content of metrics.json."""
    notes, duplicates, start = [*data.notes, *notes], data.duplicates(), starts[0]
    if duplicates:
        notes.append(f"{len(duplicates)} recordings occur more than once; none straddles a split.")
    if start is None and METHODS[training.method].takes_encoder:
        notes.append("The network started at random: no encoder or unlabelled set was given.")
    heard = np.zeros(len(outcome.truth), bool)
    if isinstance(start, SavedEncoder):
        hashes = data.tracks["audio_hash"].take(outcome.positions).to_pylist()
        heard = np.array([value in start.heard for value in hashes])
    if heard.any():
        rest = (
            ""
            if heard.all()
            else f" The others score {report.percent(outcome.is_right[~heard].mean())}."
        )
        notes.append(
            f"The encoder was pre-trained on {heard.sum()} of the test recordings, without their"
            f" labels. That can overstate accuracy.{rest}"
        )
    recipe = start.settings if isinstance(start, SavedEncoder) else start
    return {
        "method": training.method,
        "label": training.label,
        "split": data.splitting.split,
        "split_description": data.describe(folds),
        **metrics.score(outcome, data.classes),
        "notes": notes,
        "duplicates": duplicates,
        "heard_in_pretraining": int(heard.sum()),
        "failed": len(features.failures),
        "comparison": [],
        "settings": {
            "features": features.settings.model_dump(mode="json"),
            "training": settings_in_use(training, recipe),
            "pretraining": recipe and recipe.model_dump(mode="json"),
            "splitting": data.splitting.model_dump(mode="json"),
        },
    }
