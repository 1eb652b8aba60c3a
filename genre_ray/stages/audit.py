"""The audit stage: tracks in, tables and a page of what is wrong with them out."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from genre_ray import storage
from genre_ray.classifiers.methods import Training
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.settings import Cataloguing
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import report, suspects
from genre_ray.evaluation.accidents import accidents
from genre_ray.evaluation.clips import clips_of
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.settings import Extraction
from genre_ray.stages.arguments import Folder, Overwrite, Source
from genre_ray.stages.experiment import Experiment
from genre_ray.stages.extract import features_of
from genre_ray.stages.inputs import Inputs
from genre_ray.stages.workspace import Workspace
from genre_ray.storage.outputs import OutputFile

_SHOWN_ROWS = {"mislabels": 40, "conflicts": 20, "copies": 20, "bad_files": 100, "accidents": 5}


@cluster.ray_scope()
def audit(
    source: Source,
    *,
    out: Folder,
    training: Training = Training(),
    splitting: Splitting = Splitting(),
    extraction: Extraction = Extraction(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> dict[str, Any]:
    """Leave a table for each kind of finding, and report.html. Returns their rows, and `notes`."""
    space = Workspace.claim("audit", source, out, resources, cataloguing, overwrite)
    job = f"audit {training.label.lower()}"
    files = {
        name: OutputFile(storage.join(space.root, f"{name}.csv"), job, overwrite, [source])
        for name in suspects.COLUMNS
    }
    features = features_of(source, extraction, space)
    # Every track is to be tested, whatever part of a given split it is in.
    unsplit = features.index.drop_columns({"split"} & set(features.index.column_names))
    inputs = Inputs(
        source, space, replace(features, index=unsplit), training.preferring("kernel-ridge")
    )
    found: dict[str, list[Row]] = {name: [] for name in files}
    found["copies"] = suspects.copies(features.tracks, inputs.copies)
    found["bad_files"] = suspects.bad_files(features.index)
    try:
        experiment = Experiment.of(inputs, splitting)
    except GenreRayError as error:
        if training.labelling() or splitting.given():
            raise
        notes, measure = [f"Labels were not checked: {error}"], "accuracy"
    else:
        data, measure = experiment.data, experiment.data.task.measure
        by_accident, warnings = accidents(data, experiment.folds)
        notes = [note.removesuffix(" That can overstate accuracy.") for note in data.notes]
        notes += warnings
        found["conflicts"] = suspects.conflicts(found["copies"], data)
        found["mislabels"] = suspects.mislabels(data, experiment.cross_validate())
        found["accidents"] = suspects.accidents(by_accident)

    for name, rows in found.items():
        table = pa.table({key: [row[key] for row in rows] for key in suspects.COLUMNS[name]})
        files[name].write(tables.encoded(table, files[name].uri))
    shown = {name: rows[: _SHOWN_ROWS[name]] for name, rows in found.items()}
    named = (row["id"] for name in ("mislabels", "conflicts", "copies") for row in shown[name])
    page = report.render(
        "audit.html",
        measure,
        tracks=len(features.index),
        notes=notes,
        found=found,
        shown=shown,
        clips=clips_of(named, features.tracks),
    )
    storage.write(storage.join(space.root, "report.html"), page)
    return {"notes": notes, **found}
