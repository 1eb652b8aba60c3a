"""The sweep stage: which β and topology give the most useful codes."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from genre_ray import progress, storage
from genre_ray.classifiers.methods import (
    IsMultiLabel,
    Label,
    MinTagTracks,
    TagFamily,
    TopTags,
    Training,
)
from genre_ray.corpus import tables
from genre_ray.corpus.settings import Cataloguing
from genre_ray.encoders.objectives import Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import plots
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.pretrained.extractor import PretrainedExtractor
from genre_ray.features.settings import Extraction
from genre_ray.stages.arguments import Folder, Overwrite, Source, Unlabelled
from genre_ray.stages.experiment import Experiment
from genre_ray.stages.inputs import gather, stored_settings
from genre_ray.stages.layer_sweep import LayerSets, LayerSweep, plan, try_layers
from genre_ray.stages.recipes import check_recipe
from genre_ray.stages.search import Search
from genre_ray.stages.trials import Sweep, run_trials
from genre_ray.stages.workspace import Workspace
from genre_ray.storage.outputs import OutputFile
from genre_ray.training.tracks import TrackFrames
from genre_ray.wording import label_options, measured

_TRIAL_ITERATIONS = 100


@cluster.ray_scope()
def sweep(
    source: Source,
    *,
    out: Folder,
    unlabelled: Unlabelled = None,
    label: Label = "genre",
    multi_label: IsMultiLabel = False,
    tag_family: TagFamily = (),
    top_tags: TopTags = None,
    min_tag_tracks: MinTagTracks = None,
    hf_layers: LayerSets = (),
    search: Search = Search(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> Sweep | LayerSweep:
    """Pre-train on `unlabelled`, or else on `source`, and probe with the labels of `source`.

    Leaves trials.csv, sweep.png, the best trial's encoder/, and best.toml, which has `finetune`
    pre-train only if that trial beat the controls. With a pretrained encoder's features and
    nothing said of pre-training, its layers are swept instead.
    """
    training = Training(
        label=label,
        multi_label=multi_label,
        tag_family=tag_family,
        top_tags=top_tags,
        min_tag_tracks=min_tag_tracks,
    )
    firsts = {name: axis[0] for name, axis in search.axes().items() if name in search.given()}
    objective = pretraining.with_(**firsts).objective  # which an axis can imply
    if objective != pretraining.objective:
        pretraining = pretraining.with_(objective=objective)
    space = Workspace.claim("sweep", source, out, resources, cataloguing, overwrite)
    job = f"sweep {label_options(label.lower(), multi_label)}"
    sets = TypeAdapter(LayerSets).validate_python(
        hf_layers or extraction.given().get("hf_layers", ())
    )
    said = (search.given().keys() | pretraining.given().keys()) - {"trial_tracks", "seed"}
    is_pretrained = isinstance((stored_settings(source) or extraction).chosen, PretrainedExtractor)
    if (sets or is_pretrained) and not (said or unlabelled):
        training = training.with_(seed=pretraining.seed)
        return _of_layers(source, space, job, training, extraction, sets, search.trial_tracks)
    if sets[1:]:
        raise GenreRayError("sweep several --hf-layers alone, and then pre-training on the best")
    extraction = extraction.with_(hf_layers=sets[0]) if sets else extraction
    config = OutputFile(storage.join(space.root, "best.toml"), job, overwrite)
    check_recipe(pretraining, stored_settings(source) or extraction, space)
    inputs = gather(source, space, training, extraction, unlabelled=unlabelled)
    base = _shortened(pretraining, TrackFrames.of_set(inputs.unlabelled or inputs.features), search)
    experiment = Experiment.of(inputs, Splitting(seed=pretraining.seed))
    result = run_trials(experiment, [experiment.data.whole()], base, search.for_objective(base))

    tables.write_table(pa.Table.from_pylist(result.rows()), storage.join(space.root, "trials.csv"))
    storage.write(
        storage.join(space.root, "sweep.png"),
        plots.sweep(result.rows(), result.controls(), result.measure),
    )
    result.encoder.save(storage.join(space.root, "encoder"))
    others = (inputs.unlabelled or inputs.features).uri
    best = pretraining.with_(**result.best().point).given()
    labelling = {name: value for name, value in training.labelling().items() if value}
    shared, own = (best, {}) if result.beats_controls else ({}, best)
    sections = {
        "": shared | {"cache": space.cache},
        "pretrain": own | {"source": others},
        "finetune": {"source": inputs.features.uri}
        | ({"unlabelled": others} if result.beats_controls else {})
        | labelling,
    }
    config.write(_toml(sections))
    controls = (f"{name} {measured(result.measure, v)}" for name, v in result.controls().items())
    progress.say(
        f"Probes are scored on 3 folds ({experiment.data.splitting.split}): {', '.join(controls)}"
    )
    return result


def _shortened(pretraining: Pretraining, tracks: TrackFrames, search: Search) -> Pretraining:
    """A trial is a third as long as usual, unless its length is given."""
    sized = pretraining.sized_for(tracks.take(np.arange(len(tracks))[: search.trial_tracks]))
    if hasattr(sized, "iterations"):
        return sized.with_(**{"iterations": _TRIAL_ITERATIONS} | pretraining.given())
    is_sized = sized.chosen.sizes_itself and hasattr(sized, "passes")
    usual = {"passes": -(-sized.passes // 3)} if is_sized else {}
    return sized.with_(**usual | pretraining.given())


def _of_layers(
    source: storage.Uri,
    space: Workspace,
    job: str,
    training: Training,
    extraction: Extraction,
    sets: LayerSets,
    most_tracks: int,
) -> LayerSweep:
    config = OutputFile(
        storage.join(space.root, "best.toml"), f"{job} --hf-layers", space.overwrite
    )
    extraction, candidates = plan(sets, extraction, stored_settings(source))
    inputs = gather(source, space, training, extraction)
    experiment = Experiment.of(inputs, Splitting(seed=training.seed))
    result = try_layers(experiment, candidates, most_tracks)
    tables.write_table(pa.Table.from_pylist(result.rows()), storage.join(space.root, "trials.csv"))
    storage.write(
        storage.join(space.root, "sweep.png"), plots.layer_sweep(result.rows(), result.measure)
    )
    best = inputs.features.settings.model_dump(exclude={"checkpoint"}, exclude_defaults=True)
    labelling = {name: value for name, value in training.labelling().items() if value}
    config.write(_toml({"": best | {"hf_layers": result.best_layers} | labelling}))
    progress.say(f"{inputs.training.method} is scored on folds ({experiment.data.splitting.split})")
    return result


def _toml(sections: dict[str, dict[str, Any]]) -> bytes:
    lines = []
    for name, values in sections.items():
        lines += ["", f"[{name}]"] if name else []
        # JSON's numbers, strings and lists are TOML's too.
        lines += [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()
        ]
    return "\n".join([*lines, ""]).encode()
