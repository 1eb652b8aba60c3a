"""The inspect command."""

import json
from typing import Any

from genre_ray import storage
from genre_ray.cli import arguments
from genre_ray.cli.terminal import Terminal
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.errors import GenreRayError
from genre_ray.features import feature_set


def inspect_command(terminal: Terminal, own: arguments.Inspect) -> None:
    uri = storage.absolute(own.path)
    storage.check_access(uri)
    if own.plot and not storage.is_file(uri):
        raise GenreRayError(f"--plot draws an audio file, and {own.path} is not one")
    facts = _of_audio(uri, own.plot) if storage.is_file(uri) else _of_folder(uri, own.verify)
    if own.as_json:
        print(json.dumps(facts, ensure_ascii=False), file=terminal.output)
    else:
        for name, value in facts.items():
            for item in value if name == "layers" else [value]:
                terminal.print(f"{name.replace('_', ' '):<19}{_in_words(item)}")
    if damaged := facts.get("damaged_shards"):
        raise GenreRayError(
            f"{len(damaged)} shards are missing or damaged: delete them and run `extract` again"
        )


def _of_folder(uri: str, verify: bool) -> dict[str, Any]:
    if feature_set.FORMAT.is_at(uri):
        return feature_set.FeatureSet.open(uri).summary(verify=verify)
    if storage.is_file(storage.join(uri, "metrics.json")):
        return {"kind": "result"} | json.loads(storage.read(storage.join(uri, "metrics.json")))
    from genre_ray.models import model, saved, saved_encoder

    for kind in (model.FORMAT, saved_encoder.FORMAT):
        if kind.is_at(uri):
            description, _ = saved.load(kind, uri)
            return {"kind": kind.name} | {
                k: v for k, v in description.items() if not k.startswith("histor")
            }
    raise GenreRayError(f"{uri} is not a feature set, an encoder, a model, a result or a file")


def _of_audio(uri: str, plot: str | None) -> dict[str, Any]:
    from genre_ray.corpus.audio import load_audio
    from genre_ray.corpus.metadata import read_metadata

    waveform = load_audio(uri)
    if plot:
        from genre_ray.evaluation import plots

        plots.save(plots.scattering(waveform), plot)
    facts = {
        "kind": "audio",
        "seconds": len(waveform) / SAMPLE_RATE,
        "peak": float(abs(waveform).max()),
    }
    return facts | read_metadata(uri)


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} {_in_words(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_in_words, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
