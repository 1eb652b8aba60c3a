"""The sweep stage: which β and topology give the most useful codes."""

import json
from typing import Any

import pyarrow as pa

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
from genre_ray.evaluation import plots
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.settings import Extraction
from genre_ray.stages.arguments import Folder, Overwrite, Source, Unlabelled
from genre_ray.stages.experiment import Experiment
from genre_ray.stages.inputs import gather
from genre_ray.stages.search import Search
from genre_ray.stages.trials import Sweep, run_trials
from genre_ray.stages.workspace import Workspace
from genre_ray.storage.outputs import OutputFile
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
    search: Search = Search(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> Sweep:
    """Pre-train on `unlabelled`, or else on `source`, and probe with the labels of `source`.

    Leaves trials.csv, sweep.png, the best trial's encoder/, and best.toml.
    """
    training = Training(
        label=label,
        multi_label=multi_label,
        tag_family=tag_family,
        top_tags=top_tags,
        min_tag_tracks=min_tag_tracks,
    )
    base = Pretraining(iterations=_TRIAL_ITERATIONS).with_(**pretraining.given())
    space = Workspace.claim("sweep", source, out, resources, cataloguing, overwrite)
    config = OutputFile(
        storage.join(space.root, "best.toml"),
        f"sweep {label_options(label.lower(), multi_label)}",
        overwrite,
    )
    inputs = gather(source, space, training, extraction, unlabelled=unlabelled)
    experiment = Experiment.of(inputs, Splitting(seed=pretraining.seed))
    result = run_trials(experiment, [experiment.data.whole()], base, search)

    tables.write_table(pa.Table.from_pylist(result.rows()), storage.join(space.root, "trials.csv"))
    storage.write(
        storage.join(space.root, "sweep.png"),
        plots.sweep(result.rows(), result.baseline, result.measure),
    )
    result.encoder.save(storage.join(space.root, "encoder"))
    others = (inputs.unlabelled or inputs.features).uri
    sections = {
        "": pretraining.with_(**result.best().point).given() | {"cache": space.cache},
        "pretrain": {"source": others},
        "finetune": {"source": inputs.features.uri, "unlabelled": others}
        | {name: value for name, value in training.labelling().items() if value},
    }
    config.write(_toml(sections))
    progress.say(
        f"Probes are scored on 3 folds ({experiment.data.splitting.split});"
        f" the raw features get {measured(result.measure, result.baseline)}"
    )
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
