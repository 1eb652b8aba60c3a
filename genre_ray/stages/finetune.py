"""The finetune stage: labelled tracks in, a model out."""

from typing import Annotated

from pydantic import Field

from genre_ray import progress
from genre_ray.classifiers.methods import Training
from genre_ray.corpus.settings import Cataloguing
from genre_ray.encoders.objectives import Pretraining
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.settings import Extraction
from genre_ray.inference.model import Model
from genre_ray.stages.arguments import EncoderFolder, Folder, Overwrite, Source, Unlabelled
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
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> Model:
    """Train a classifier on every labelled track, but a given split's test tracks, and save it."""
    space = Workspace.claim("finetune", source, out, resources, cataloguing, overwrite)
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
    else:
        for note in experiment.data.notes:
            progress.say(f"Note: {note}")
    model.save(space.root)
    return model
