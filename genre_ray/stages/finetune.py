"""The finetune stage: labelled tracks in, a model out."""

from collections import Counter
from typing import Any

from genre_ray import progress, storage
from genre_ray.evaluation import metrics, report
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import labelled
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.models.journal import Entry, Tensors
from genre_ray.models.methods import classifier_of
from genre_ray.models.model import Model
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.models.settings import METHODS, Pretraining, Training
from genre_ray.models.team import Team
from genre_ray.stages import cluster
from genre_ray.stages.fitting import fits_for, outcome_of, settings_in_use
from genre_ray.stages.inputs import gather
from genre_ray.stages.settings import Resources
from genre_ray.stages.workers import on_workers
from genre_ray.stages.workspace import Workspace

_RECORDED_SCORES = ("accuracy", "interval", "balanced_accuracy", "tracks", "split_description")


@cluster.ray_scope()
def finetune(
    source: storage.Uri,
    *,
    out: storage.Uri,
    encoder: storage.Uri | None = None,
    unlabelled: storage.Uri | None = None,
    score: bool = True,
    training: Training = Training(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
) -> Model:
    """Train a classifier on every labelled track and save it at `out`.

    With `score`, a trial model is first trained on nine tenths and tested on the rest.
    """
    space = Workspace.claim(out, "finetune", resources, reading=source)
    inputs = gather(
        source, space, training, extraction, pretraining, encoder=encoder, unlabelled=unlabelled
    )
    labelled(inputs.features.tracks, training.label, Splitting(), testing=False)  # fail early
    model = final_model(inputs.features, inputs.pretrained(space), training, space, score=score)
    model.save(space.root)
    if model.record["score"]:
        progress.say(f"A trial model got {report.headline(model.record['score'])}")
    return model


def final_model(
    features: FeatureSet,
    encoder: SavedEncoder | None,
    training: Training,
    space: Workspace,
    *,
    score: bool | dict[str, Any],
) -> Model:
    """`score` is a finished evaluation to record, or whether to measure one by a hold-out."""
    data = labelled(features.tracks, training.label, Splitting(seed=training.seed), testing=False)
    can_hold_out = min(Counter(data.labels.tolist()).values()) > 1 or len(data.labels) > 20
    folds = [data.whole(), *([data.holdout()] if score is True and can_hold_out else [])]
    final, *trials = fits_for(features, data, folds, [encoder] * len(folds), training, space)

    def work(team: Team) -> tuple[Tensors, list[Entry]] | None:
        for trial in trials:
            trial.train_and_test(team, "Training a trial model")
        classifier, journal = final.train(team, "Training the model")
        return (classifier.tensors, journal.history) if classifier else None

    resources = space.resources
    if not METHODS[training.method].has_network:
        resources = resources.model_copy(update={"workers": None, "device": "cpu"})
    space.check_shared(FORMAT.uri(features.uri))
    tensors, history = on_workers(work, resources, cache=space.cache)
    storage.delete(final.checkpoint_uri)

    scores = score if isinstance(score, dict) else None
    if trials:
        by = "" if data.splitting.split == "random" else f" by {data.splitting.split}"
        scores = metrics.score(outcome_of(trials, data, folds[1:]), data.classes)
        scores["split_description"] = f"a 90/10 hold-out{by}"
    record = {
        "training": settings_in_use(training, encoder.settings if encoder else None),
        "pretraining": encoder and encoder.settings.model_dump(mode="json"),
        "trained_on": {
            "features": features.uri,
            "fingerprint": features.fingerprint,
            "tracks": dict(Counter(data.classes[label] for label in data.labels)),
            "pretraining_tracks": len(encoder.heard) if encoder else 0,
        },
        "score": scores and {name: scores[name] for name in _RECORDED_SCORES},
        "history": history,
    }
    return Model(classifier_of(training.method)(tensors), data.classes, features.settings, record)
