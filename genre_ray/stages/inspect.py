"""The inspect stage: facts about whatever is at a path."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.errors import GenreRayError
from genre_ray.features import feature_set
from genre_ray.stages.arguments import Overwrite
from genre_ray.storage import weights


def inspect(
    path: Annotated[
        str, Field(description="a feature set, an encoder, a model, a result or an audio file")
    ],
    others: Annotated[
        Sequence[str], Field(description="further results or models, to compare in one table")
    ] = (),
    *,
    verify: Annotated[
        bool, Field(description="read every shard and check it against its hash")
    ] = False,
    plot: Annotated[
        str | None, Field(description="draw an audio file's scattering into this .png")
    ] = None,
    overwrite: Overwrite = False,
) -> dict[str, Any]:
    if others:
        return {"kind": "comparison", "runs": [_compared(each) for each in (path, *others)]}
    uri = storage.absolute(path)
    storage.check_access(uri)
    if plot and not storage.is_file(uri):
        raise GenreRayError(f"--plot draws an audio file, and {path} is not one")
    return _of_audio(uri, plot, overwrite) if storage.is_file(uri) else _of_folder(uri, verify)


def _compared(path: str) -> dict[str, Any]:
    found = inspect(path)
    if found["kind"] not in ("result", "model"):
        raise GenreRayError(f"{path} is no result or model, so it has no score to compare")
    settings = found.get("settings") or found | {"features": found["extraction"]}
    score = found if found["kind"] == "result" else found["score"] or {}
    measure = "pr_auc" if "pr_auc" in score else "accuracy"
    return {
        "path": path,
        "method": settings["training"]["method"],
        "label": settings["training"]["label"],
        "features": settings["features"]["features"],
        "pretraining": (own := settings["pretraining"]) and own.get("objective", "autoencoder"),
        "split": score.get("split_description"),
        "tracks": score.get("tracks"),
        "measure": measure,
        "score": score.get(measure),
        "interval": score.get("pr_auc_interval") or score.get("interval"),
    }


def _of_folder(uri: str, verify: bool) -> dict[str, Any]:
    if feature_set.FORMAT.is_at(uri):
        return feature_set.FeatureSet.open(uri).summary(verify=verify)
    if storage.is_file(storage.join(uri, "metrics.json")):
        return {"kind": "result"} | json.loads(storage.read(storage.join(uri, "metrics.json")))
    from genre_ray.encoders import saved
    from genre_ray.inference import model

    for kind in (model.FORMAT, saved.FORMAT):
        if kind.is_at(uri):
            description, _ = weights.load(kind, uri)
            return {"kind": kind.name} | {
                k: v for k, v in description.items() if not k.startswith("histor")
            }
    raise GenreRayError(f"{uri} is not a feature set, an encoder, a model, a result or a file")


def _of_audio(uri: str, plot: str | None, overwrite: bool) -> dict[str, Any]:
    from genre_ray.corpus.audio import load_audio
    from genre_ray.corpus.metadata import read_metadata

    waveform = load_audio(uri)
    if plot:
        from genre_ray.evaluation import plots

        plots.picture_at(plot, "inspect", overwrite).write(plots.scattering(waveform))
    facts = {
        "kind": "audio",
        "seconds": len(waveform) / SAMPLE_RATE,
        "peak": float(abs(waveform).max()),
    }
    return facts | read_metadata(uri)
