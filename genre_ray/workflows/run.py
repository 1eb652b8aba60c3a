"""The whole job: extract, sweep, pre-train, cross-validate, and train the final model."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from genre_ray import storage
from genre_ray.evaluation import report
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import labelled
from genre_ray.features.settings import Extraction
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.models.settings import Pretraining, Training
from genre_ray.stages import cluster
from genre_ray.stages.cross_validation import cross_validate, summarise
from genre_ray.stages.finetuning import final_model
from genre_ray.stages.inputs import gather, without_labelled
from genre_ray.stages.pretraining import encoders_for
from genre_ray.stages.settings import Resources, Search
from genre_ray.stages.sweeping import hold_contests
from genre_ray.stages.workspace import Workspace

_TRIAL_ITERATIONS = 40
_TRIAL_PASSES = 5


@cluster.ray_scope()
def run(
    source: storage.Uri,
    *,
    out: storage.Uri,
    unlabelled: storage.Uri | None = None,
    betas: Sequence[float] = Search().beta,
    notes: Sequence[str] = (),
    training: Training = Training(),
    splitting: Splitting = Splitting(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
) -> dict[str, Any]:
    """Leave model/, metrics.json and report.html in `out`, and return the metrics.

    With `unlabelled`, the network is pre-trained. Unless `pretraining` fixes β, each fold
    chooses among `betas` by probes on its own training tracks. `notes` head the report.
    """
    space = Workspace.claim(out, "run", resources, reading=source)
    seconds: dict[str, float] = {}
    with _timed(seconds, "extract"):
        gathered = gather(source, space, training, extraction, pretraining, unlabelled=unlabelled)
    inputs, overlap = without_labelled(gathered)
    features, recipe = inputs.features, inputs.recipe
    data = labelled(features.tracks, training.label, splitting)
    folds = data.folds()

    extra: dict[str, Any] = {"seconds": seconds}
    encoders: Sequence[SavedEncoder | None] = [None] * (len(folds) + 1)  # the last is the model's
    if inputs.unlabelled:
        chosen = [recipe.beta] * len(encoders)
        if "beta" not in recipe.given() and recipe.autoencoder != "rbm":
            contests = [fold.rest for fold in [*folds, data.whole()]]
            short = recipe.with_(
                iterations=min(recipe.iterations, _TRIAL_ITERATIONS),
                passes=min(recipe.passes, _TRIAL_PASSES),
            )
            # Early stopping goes by all tracks, and so would let test tracks rule a value out.
            search = Search(beta=tuple(betas), layers=(recipe.layers[:1],), early_stop=False)
            with _timed(seconds, "sweep"):
                swept = hold_contests(
                    features, inputs.unlabelled, data, contests, short, search, space
                )
            chosen = [swept.best(contest).point["beta"] for contest in range(len(contests))]
            extra["sweep"] = {
                "trials": swept.rows(),
                "baseline": swept.baseline,
                "beta_by_fold": chosen[:-1],
                "beta": chosen[-1],
            }
        with _timed(seconds, "pretrain"):
            encoders = encoders_for(
                inputs.unlabelled, [recipe.with_(beta=b) for b in chosen], space
            )

    *starts, encoder = encoders
    with _timed(seconds, "evaluate"):
        outcome = cross_validate(features, data, folds, starts, training, space)
    results = (
        summarise(features, data, folds, starts, training, outcome, [*notes, *overlap]) | extra
    )
    if encoder:
        results["settings"]["pretraining"] = encoder.settings.model_dump(mode="json")
        encoder.save(storage.join(space.root, "encoder"))
    with _timed(seconds, "finetune"):
        model = final_model(features, encoder, training, space, score=results)
    model.save(storage.join(space.root, "model"))
    report.write_results(space.root, results, data, outcome, features.failures)
    return results


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    seconds[stage] = time.monotonic() - started
