"""The sweep stage: which β and topology give the most useful codes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from genre_ray import progress, storage
from genre_ray.corpus import tables
from genre_ray.evaluation import plots, report
from genre_ray.evaluation.probing import Probing
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import Labelled, labelled
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.models.frames import TrackFrames
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.models.settings import Pretraining, Training
from genre_ray.settings import fingerprint
from genre_ray.stages import cluster
from genre_ray.stages.fitting import labelled_frames
from genre_ray.stages.inputs import gather
from genre_ray.stages.pretraining import from_shelf, shelf_for
from genre_ray.stages.settings import Resources, Search
from genre_ray.stages.trials import Bench, Trial, run_trials
from genre_ray.stages.workspace import Workspace

_TRIAL_ITERATIONS = 100


@dataclass(frozen=True)
class Sweep:
    trials: list[Trial]
    baseline: float  # the accuracy of a probe on the raw features
    encoder: SavedEncoder  # the best trial's

    def best(self, contest: int = -1) -> Trial:
        return _best(self.trials, contest)

    def rows(self) -> list[dict[str, Any]]:
        return [
            point
            | {
                "status": status,
                "accuracy": scores[-1].accuracy if scores else None,
                "error": error,
            }
            for point, status, scores, error in self.trials
        ]


@cluster.ray_scope()
def sweep(
    source: storage.Uri,
    *,
    out: storage.Uri,
    unlabelled: storage.Uri | None = None,
    label: str = "genre",
    search: Search = Search(),
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
) -> Sweep:
    """Pre-train on `unlabelled`, or else on `source`, and probe with the labels of `source`.

    Leaves trials.csv, sweep.png, the best trial's encoder/, and best.toml.
    """
    space = Workspace.claim(out, "sweep", resources, reading=source)
    inputs = gather(source, space, Training(), extraction, unlabelled=unlabelled)
    data = labelled(inputs.features.tracks, label, Splitting(seed=pretraining.seed))
    others = inputs.unlabelled or inputs.features
    base = Pretraining(iterations=_TRIAL_ITERATIONS).with_(**pretraining.given())
    result = hold_contests(inputs.features, others, data, [data.whole().rest], base, search, space)

    tables.write_table(pa.Table.from_pylist(result.rows()), storage.join(space.root, "trials.csv"))
    storage.write(
        storage.join(space.root, "sweep.png"), plots.sweep(result.rows(), result.baseline)
    )
    result.encoder.save(storage.join(space.root, "encoder"))
    chosen = pretraining.with_(**result.best().point).given()
    labelled_input = {"source": inputs.features.uri, "unlabelled": others.uri, "label": label}
    sections = {"": chosen | {"cache": space.cache}, "pretrain": {"source": others.uri}}
    storage.write(
        storage.join(space.root, "best.toml"), _toml(sections | {"finetune": labelled_input})
    )
    progress.say(
        f"Probes are scored on 3 folds ({data.splitting.split});"
        f" the raw features get {report.percent(result.baseline)}"
    )
    return result


def hold_contests(
    features: FeatureSet,
    unlabelled: FeatureSet,
    data: Labelled,
    contests: Sequence[np.ndarray],
    base: Pretraining,
    search: Search,
    space: Workspace,
) -> Sweep:
    """Score every trial in each contest. The last contest decides what is stopped and is best."""
    if len(unlabelled.tracks) > search.trial_tracks:  # shards are in random order already
        sample = unlabelled.tracks.sort_by("key").slice(0, search.trial_tracks)
        unlabelled = replace(unlabelled, index=sample)
    tracks = TrackFrames.of_set(unlabelled).in_memory()
    context = max(search.context or [base.context])
    frames = labelled_frames(features, data)
    probing = Probing.sample(frames, data.groups, contests, context=context, seed=base.seed)
    shelf = replace(shelf_for(unlabelled, space), logs=None)

    task = (features.fingerprint, data.labels.tolist(), [c.tolist() for c in probing.contests])
    # A grid that is widened keeps its finished trials; Optuna's history suits only its own ranges.
    plan = search.early_stop if search.search == "grid" else (search.axes(), search.early_stop)
    folder = storage.join(space.cache, "trials", fingerprint(shelf.key(base), task, plan))
    space.check_shared()
    trials = run_trials(Bench(tracks, probing, base, search, shelf, space), folder)
    baseline = replace(probing, contests=probing.contests[-1:]).scores(None)[0].accuracy
    return Sweep(
        trials, baseline, from_shelf(unlabelled, shelf, base.with_(**_best(trials, -1).point))
    )


def _best(trials: list[Trial], contest: int) -> Trial:
    finished = (trial for trial in trials if trial.status == "finished")
    return max(finished, key=lambda trial: trial.scores[contest])


def _toml(sections: dict[str, dict[str, Any]]) -> bytes:
    lines = []
    for name, values in sections.items():
        lines += ["", f"[{name}]"] if name else []
        # JSON's numbers, strings and lists are TOML's too.
        lines += [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()
        ]
    return "\n".join([*lines, ""]).encode()
