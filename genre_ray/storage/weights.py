"""Stored tensors: a JSON manifest, written last, and the safetensors file that it names.

Encoders, models, cached layers and checkpoints all have this form.
"""

import hashlib
import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.fingerprints import fingerprint
from genre_ray.storage.manifests import Format

if TYPE_CHECKING:
    import torch

Tensors = dict[str, "torch.Tensor"]

_ENVELOPE = ("format", "version", "written_by", "checksum")


def save(kind: Format, folder: str, description: dict[str, Any], tensors: Tensors) -> str:
    """Replace what `folder` holds, and give the weights' name. Others find the old or the new."""
    import safetensors.torch  # only here, so that training itself needs just torch and numpy

    plain = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    # No two saves share a file, so one that a replaced manifest named is never needed again.
    content = safetensors.torch.save(plain, {"save": secrets.token_hex(8)})
    description = description | {"weights": _name(kind, content)}
    storage.write(storage.join(folder, description["weights"]), content)
    replaced = _weights_at(kind, folder)
    manifest = kind.encode(description | {"checksum": fingerprint(description)})
    storage.write(kind.uri(folder), manifest)
    if replaced:
        storage.delete(replaced)
    return description["weights"]


def delete(kind: Format, folder: str) -> None:
    if weights := _weights_at(kind, folder):
        storage.delete(kind.uri(folder))
        storage.delete(weights)


def describe(kind: Format, folder: str) -> dict[str, Any]:
    manifest = kind.read(folder)
    description = {key: value for key, value in manifest.items() if key not in _ENVELOPE}
    if manifest.get("checksum") != fingerprint(description):
        raise GenreRayError(f"{kind.uri(folder)} is damaged or was edited: copy it again")
    return description | {"version": manifest["version"]}


def load(kind: Format, folder: str) -> tuple[dict[str, Any], Tensors]:
    import safetensors.torch

    description = describe(kind, folder)
    uri = storage.join(folder, description["weights"])
    with suppress(FileNotFoundError):
        if _name(kind, content := storage.read(uri)) == description["weights"]:
            return description, safetensors.torch.load(content)
    if describe(kind, folder) != description:  # it was replaced meanwhile
        return load(kind, folder)
    raise GenreRayError(f"{uri} is missing or damaged: copy the whole {kind.name} folder again")


def short_name(weights: str) -> str:
    """What tables and messages call a model or an encoder."""
    return weights.removeprefix("weights-")[:12]


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _weights_at(kind: Format, folder: str) -> str | None:
    with suppress(GenreRayError):
        name = describe(kind, folder)["weights"]
        return None if "/" in name else storage.join(folder, name)
    return None


def _name(kind: Format, content: bytes) -> str:
    return f"{kind.stem}-{hashlib.sha256(content).hexdigest()[:24]}.safetensors"
