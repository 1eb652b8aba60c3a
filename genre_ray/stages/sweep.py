"""The sweep stage: which β and topology give the most useful codes."""

import json
from typing import Annotated, Any

import pyarrow as pa
from pydantic import Field

from genre_ray import progress, storage
from genre_ray.classifiers.methods import Training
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
from genre_ray.wording import percent

_TRIAL_ITERATIONS = 100


@cluster.ray_scope()
def sweep(
    source: Source,
    *,
    out: Folder,
    unlabelled: Unlabelled = None,
    label: Annotated[
        str, Field(description="the catalogue column that the probe predicts")
    ] = "genre",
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
    base = Pretraining(iterations=_TRIAL_ITERATIONS).with_(**pretraining.given())
    space = Workspace.claim("sweep", source, out, resources, cataloguing, overwrite)
    config = OutputFile(storage.join(space.root, "best.toml"), f"sweep {label.lower()}", overwrite)
    inputs = gather(source, space, Training(label=label), extraction, unlabelled=unlabelled)
    experiment = Experiment.of(inputs, Splitting(seed=pretraining.seed))
    result = run_trials(experiment, [experiment.data.whole()], base, search)

    tables.write_table(pa.Table.from_pylist(result.rows()), storage.join(space.root, "trials.csv"))
    storage.write(
        storage.join(space.root, "sweep.png"), plots.sweep(result.rows(), result.baseline)
    )
    result.encoder.save(storage.join(space.root, "encoder"))
    others = (inputs.unlabelled or inputs.features).uri
    sections = {
        "": pretraining.with_(**result.best().point).given() | {"cache": space.cache},
        "pretrain": {"source": others},
        "finetune": {"source": inputs.features.uri, "unlabelled": others, "label": label},
    }
    config.write(_toml(sections))
    progress.say(
        f"Probes are scored on 3 folds ({experiment.data.splitting.split});"
        f" the raw features get {percent(result.baseline)}"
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
