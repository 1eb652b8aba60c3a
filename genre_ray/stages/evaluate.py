"""The evaluate stage: labelled tracks in, a cross-validation's report out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from genre_ray.classifiers.methods import Training
from genre_ray.corpus.settings import Cataloguing
from genre_ray.encoders.objectives import Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import report
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.settings import Extraction
from genre_ray.settings import CommaSeparated
from genre_ray.stages.arguments import EncoderFolder, Folder, Overwrite, Source, Unlabelled
from genre_ray.stages.experiment import Experiment
from genre_ray.stages.inputs import gather
from genre_ray.stages.scoring import score_model
from genre_ray.stages.workspace import Workspace
from genre_ray.storage import Uri


@cluster.ray_scope()
def evaluate(
    source: Source,
    *,
    out: Folder,
    model: Annotated[
        Uri | None, Field(description="score this saved model, and train nothing")
    ] = None,
    encoder: EncoderFolder = None,
    unlabelled: Unlabelled = None,
    pretrain_in_folds: Annotated[
        bool, Field(description="pre-train on each fold's training tracks")
    ] = False,
    compare: Annotated[
        Sequence[str], CommaSeparated, Field(description="other methods to test on the same folds")
    ] = (),
    training: Training = Training(),
    splitting: Splitting = Splitting(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> dict[str, Any]:
    """Cross-validate a method, and those in `compare` on the same folds. Returns the metrics."""
    methods = list(dict.fromkeys(compare))
    for method in methods:
        Training(method=method, **training.labelling())  # checks it
    space = Workspace.claim("evaluate", source, out, resources, cataloguing, overwrite)
    if model:
        if methods or pretrain_in_folds:
            raise GenreRayError(
                "--model trains nothing, so it has no folds to compare or pre-train in"
            )
        return score_model(model, source, space, training.labelling().get("label"), splitting)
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
    rivals = [inputs.for_rival(method) for method in methods]
    experiment = Experiment.of(inputs, splitting, rivals).without_test_tracks()
    task = experiment.data.task
    space.check_replaces(training, task.classes)
    held_out = experiment.cross_validate()
    results = experiment.summarise(held_out, experiment.start)
    for own in rivals:
        kept = own.unlabelled and experiment.inputs.unlabelled
        rival = replace(experiment, inputs=replace(own, unlabelled=kept))
        theirs = rival.cross_validate()
        summary = rival.summarise(theirs, rival.start)
        results["comparison"].append(summary | task.compare(held_out, theirs))
        if inputs.encoder and own.training.chosen.takes_encoder and not own.encoder:
            cause = own.training.misfit(inputs.encoder.settings) or "it needs other features"
            results["notes"].append(f"{own.training.method} is not pre-trained, since {cause}.")
    report.write_results(space.root, results, experiment.data, held_out, inputs.features.failures)
    return results
