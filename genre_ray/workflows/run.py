"""The whole job: extract, sweep, pre-train, cross-validate, and train the final model."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat

from genre_ray import storage
from genre_ray.classifiers.methods import Training
from genre_ray.classifiers.task import HeldOut
from genre_ray.corpus.settings import Cataloguing
from genre_ray.encoders import saved
from genre_ray.encoders.objectives import Pretraining
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.evaluation import report
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.settings import Extraction
from genre_ray.settings import CommaSeparated
from genre_ray.stages.arguments import Folder, Overwrite, Source, Unlabelled
from genre_ray.stages.experiment import Experiment, with_score
from genre_ray.stages.inputs import gather
from genre_ray.stages.pretrain import encoders_for
from genre_ray.stages.search import Search
from genre_ray.stages.trials import run_trials
from genre_ray.stages.workspace import Workspace
from genre_ray.storage import weights
from genre_ray.wording import measured

_TRIAL_ITERATIONS = 40
_TRIAL_PASSES = 5


@cluster.ray_scope()
def run(
    source: Source,
    *,
    out: Folder,
    unlabelled: Unlabelled = None,
    betas: Annotated[
        Sequence[NonNegativeFloat],
        CommaSeparated,
        Field(description="values of β to sweep for autoencoders (default: 0.3,1,3,10)"),
    ] = (),
    notes: Sequence[str] = (),
    training: Training = Training(),
    splitting: Splitting = Splitting(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> dict[str, Any]:
    """Leave model/, metrics.json and report.html in `out`, and return the metrics.

    With `unlabelled`, an encoder is pre-trained, and the same folds are also run without it. For
    autoencoders, unless `pretraining` fixes β, each fold chooses among `betas` by probes on its own
    training tracks. `notes` head the report.
    """
    space = Workspace.claim("run", source, out, resources, cataloguing, overwrite)
    seconds: dict[str, float] = {}
    if betas:  # which only autoencoders have
        pretraining = pretraining.with_(objective=pretraining.objective)
    with _timed(seconds, "extract"):
        inputs = gather(source, space, training, extraction, pretraining, unlabelled=unlabelled)
    final = Experiment.for_model(inputs, splitting, trial=False)
    experiment = Experiment.of(inputs, splitting).without_test_tracks()

    extra: dict[str, Any] = {"seconds": seconds}
    encoders: Sequence[SavedEncoder | None] = [None] * (len(experiment.folds) + 1)
    if (others := experiment.inputs.unlabelled) and inputs.recipe:
        recipes = [inputs.recipe.with_(layers=inputs.training.layers_of(inputs.recipe))] * len(
            encoders
        )
        has_beta = getattr(inputs.recipe, "autoencoder", None) in ("sparse", "denoising")
        if has_beta and "beta" not in inputs.recipe.given():
            with _timed(seconds, "sweep"):
                chosen, extra["sweep"] = _choose_betas(
                    experiment, inputs.recipe, betas or Search().beta
                )
            recipes = [recipes[0].with_(beta=beta) for beta in chosen]
        with _timed(seconds, "pretrain"):
            encoders = encoders_for(others, recipes, space)

    *starts, encoder = encoders
    # A given split's one fold is the model itself, and is scored as that is trained.
    if experiment.data.splitting.split != "given":
        with _timed(seconds, "evaluate"):
            experiment.cross_validate(starts)
    with _timed(seconds, "finetune"):
        model = final.train_model(encoder)
    held_out = experiment.cross_validate(starts)
    results = experiment.summarise(held_out, encoder) | extra
    if encoder:
        with _timed(seconds, "control"):
            results["pretraining_gain"], note = _gain(experiment, held_out)
        results["notes"].insert(0, note)
    results["notes"][:0] = notes
    with_score(model, results).save(storage.join(space.root, "model"))
    if encoder:
        encoder.save(storage.join(space.root, "encoder"))
    elif saved.FORMAT.is_at(earlier := storage.join(space.root, "encoder")):
        weights.delete(saved.FORMAT, earlier)
        with suppress(OSError):
            os.rmdir(earlier)
    report.write_results(space.root, results, experiment.data, held_out, inputs.features.failures)
    return results


def _gain(experiment: Experiment, held_out: HeldOut) -> tuple[dict[str, Any], str]:
    """What pre-training gained on the same folds, as metrics.json has it and in words."""
    task = experiment.data.task
    plain = replace(experiment, inputs=experiment.inputs.without_pretraining()).cross_validate()
    gain = task.compare(held_out, plain)
    gain["without"] = task.merit(plain.probabilities, plain.targets)
    low, high = (100 * end for end in gain["difference_interval"])
    return gain, (
        f"Without pre-training the same folds score {measured(task.measure, gain['without'])}: it"
        f" gained {100 * gain['difference']:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."
    )


def _choose_betas(
    experiment: Experiment, recipe: Pretraining, betas: Sequence[float]
) -> tuple[list[float], dict[str, Any]]:
    """One β a fold and then the model's, and the sweep as metrics.json has it."""
    folds = [*experiment.folds, experiment.data.whole()]
    short = recipe.with_(
        iterations=min(recipe.iterations, _TRIAL_ITERATIONS),
        passes=min(recipe.passes, _TRIAL_PASSES),
    )
    # Early stopping goes by all tracks, and so would let test tracks rule a value out.
    search = Search(beta=tuple(betas), layers=(recipe.layers[:1],), early_stop=False)
    swept = run_trials(experiment, folds, short, search)
    chosen = [swept.best(number).point["beta"] for number in range(len(folds))]
    summary = {"trials": swept.rows(), "baseline": swept.baseline}
    return chosen, summary | {"beta_by_fold": chosen[:-1], "beta": chosen[-1]}


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    seconds[stage] = time.monotonic() - started
