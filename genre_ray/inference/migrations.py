"""Models of format version 1, as version 2 would have stored them. They give the same numbers."""

import re
from typing import Any

from genre_ray.storage.weights import Tensors

_RENAMED = [
    (r"hidden(\d+)\.weight$", r"encoder.layer\1.encoder"),
    (r"hidden(\d+)\.bias$", r"encoder.layer\1.encoder_bias"),
    (r"^(network\.|)(mean|scale)$", r"\1encoder.scaler.\2"),
    (r"^svm\.(mean|scale)$", r"svm.scaler.\1"),
    (r"^(svm\.|)(gain|bias)$", r"\1calibration.\2"),
    (r"^svm\.(\w+)$", r"svm.machine.\1"),
    (r"^forest\.children$", "forest.branches"),
]


def from_version_1(record: dict[str, Any], stored: Tensors, width: int) -> Tensors:
    """Mend `record` in place, and give the tensors. `width` is that of a frame."""
    training, tensors = record["training"], {}
    record["joins_excerpts"] = True
    for name, tensor in stored.items():
        if name not in ("bands", "context", "svm.share"):
            name = "svm." + name if training["method"].endswith("-svm") else name
            for old, new in _RENAMED:
                name = re.sub(old, new, name)
            tensors[name] = tensor

    # The record could name another shape than the weights have.
    numbered = {int(m[1]): t for n, t in stored.items() if (m := re.search(_RENAMED[0][0], n))}
    if layers := [numbered[number] for number in sorted(numbered)]:
        inputs = layers[0].shape[1]
        training.update(layers=[len(layer) for layer in layers], context=inputs // width)
        if record["pretraining"]:
            record["pretraining"].update(layers=training["layers"], context=training["context"])
    if training["method"] == "texture-net":
        training.update(steady=False, landmarks=0)
        tensors = {
            name.replace("encoder.layer", "encoder.frames.layer"): tensor
            for name, tensor in tensors.items()
        }
        for name in ("mean", "scale"):
            tensors[f"encoder.frames.scaler.{name}"] = stored[name][:inputs]
        for name in ("weight", "bias"):
            tensors[f"encoder.texture.{name}"] = tensors.pop(f"texture.{name}")
    return tensors
