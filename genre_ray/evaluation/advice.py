"""What a user might do next, given a result."""

from typing import Any

from genre_ray.classifiers.methods import METHODS
from genre_ray.evaluation.splits import Labelled
from genre_ray.wording import some

_FEW_TRACKS = 100  # a class
_NEARLY_PERFECT = 0.97


def next_steps(metrics: dict[str, Any], data: Labelled) -> list[str]:
    steps, settings = [], metrics["settings"]
    if metrics["label"] != "artist" and 2 * data.tracks["artist"].null_count > len(data.tracks):
        steps.append(
            "Supply artists, in an `artist` column or the files' own tags. Until then one artist"
            " can be on both sides of a split, and the score may be too high."
        )
    if metrics["label_conflicts"] or metrics["failed"] or metrics[metrics["measure"]] < 1:
        steps.append("Run `genre-ray audit` on these tracks, and mend what it lists.")
    if metrics[metrics["measure"]] >= _NEARLY_PERFECT:
        return steps
    if metrics["split"] != "model" and (weak := _weak_and_small(metrics["classes"])):
        steps.append(f"Label more of {some(weak)}, which have few tracks and are often missed.")
    if not settings["pretraining"] and METHODS[metrics["method"]].takes_encoder:
        steps.append("Pre-train: give `--unlabelled` a thousand or more other tracks.")
    return steps


def _weak_and_small(classes: dict[str, dict[str, Any]]) -> list[str]:
    recalls = {name: row["recall"] for name, row in classes.items() if row["recall"] is not None}
    mean = sum(recalls.values()) / len(recalls)
    small = (name for name in recalls if classes[name]["tracks"] <= _FEW_TRACKS)
    return sorted((name for name in small if recalls[name] < mean), key=recalls.__getitem__)
