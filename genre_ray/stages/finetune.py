"""The finetune stage: labelled tracks in, a model out."""

from typing import Annotated

from pydantic import Field

from genre_ray.classifiers.methods import Training
from genre_ray.encoders.objectives import Pretraining
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.settings import Extraction
from genre_ray.inference.model import Model
from genre_ray.stages.arguments import EncoderFolder, Folder, Source, Unlabelled
from genre_ray.stages.experiment import Experiment, with_score
from genre_ray.stages.inputs import gather
from genre_ray.stages.workspace import Workspace


@cluster.ray_scope()
def finetune(
    source: Source,
    *,
    out: Folder,
    encoder: EncoderFolder = None,
    unlabelled: Unlabelled = None,
    score: Annotated[
        bool, Field(description="first test a trial model on a tenth of the tracks")
    ] = True,
    training: Training = Training(),
    splitting: Splitting = Splitting(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
) -> Model:
    """Train a classifier on every labelled track and save it at `out`."""
    space = Workspace.claim(out, "finetune", resources, reading=source)
    inputs = gather(
        source, space, training, extraction, pretraining, encoder=encoder, unlabelled=unlabelled
    )
    splitting = Splitting(**{"seed": training.seed} | splitting.given())
    experiment = Experiment.for_model(inputs, splitting, trial=score).without_test_tracks()
    model = experiment.train_model(experiment.start)
    if experiment.folds:
        model = with_score(
            model, experiment.summarise(experiment.cross_validate(), experiment.start)
        )
    model.save(space.root)
    return model
