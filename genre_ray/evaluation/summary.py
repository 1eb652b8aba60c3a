"""The content of metrics.json, for a cross-validation or for a saved model."""

from collections.abc import Sequence
from typing import Any

from genre_ray.classifiers.methods import Training
from genre_ray.classifiers.task import HeldOut
from genre_ray.evaluation.accidents import accidents
from genre_ray.evaluation.splits import Fold, Labelled


def summary(
    data: Labelled, folds: Sequence[Fold], held_out: HeldOut, training: Training, notes: list[str]
) -> dict[str, Any]:
    copies, conflicts = data.copies(), data.conflicts()
    apart = "; none straddles a split" * bool(held_out.histories)
    of_copies = [f"{len(copies)} recordings occur more than once{apart}."]
    if conflicts:
        example = " and ".join(conflicts[0]["ids"][:2])
        of_copies.append(
            f"The copies of {len(conflicts)} differ in their labels, such as {example}."
        )
    by_accident, warnings = accidents(data, folds)
    return {
        "method": training.method,
        "label": training.label,
        "measure": data.task.measure,
        "split": data.splitting.split,
        "split_description": data.describe(list(folds)),
        **data.task.metrics(held_out),
        "cpu_seconds": held_out.seconds,
        "notes": [*data.notes, *(of_copies if copies else ()), *notes, *warnings],
        "accidents": by_accident,
        "duplicates": [each["ids"] for each in copies],
        "label_conflicts": conflicts,
        "comparison": [],
    }
