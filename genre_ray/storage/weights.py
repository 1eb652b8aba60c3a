"""A saved encoder or model: a JSON manifest, written last, and the safetensors file it names."""

import hashlib
from typing import Any

import safetensors.torch

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.models.journal import Tensors
from genre_ray.settings import fingerprint
from genre_ray.storage.manifests import Format

_ENVELOPE = ("format", "version", "written_by", "checksum")


def save(kind: Format, folder: str, description: dict[str, Any], tensors: Tensors) -> None:
    """Replace what `folder` holds. A reader finds the old or the new, never a mixture."""
    plain = {name: value.detach().cpu().clone().contiguous() for name, value in tensors.items()}
    content = safetensors.torch.save(plain)
    name = _name(content)
    storage.write(storage.join(folder, name), content)
    description = description | {"weights": name}
    storage.write(
        kind.uri(folder), kind.encode(description | {"checksum": fingerprint(description)})
    )
    for file in list(storage.walk(folder)):
        if file.uri.startswith(storage.join(folder, "weights-")) and not file.uri.endswith(name):
            storage.delete(file.uri)


def describe(kind: Format, folder: str) -> dict[str, Any]:
    manifest = kind.read(folder)
    description = {key: value for key, value in manifest.items() if key not in _ENVELOPE}
    if manifest.get("checksum") != fingerprint(description):
        raise GenreRayError(f"{kind.uri(folder)} is damaged or was edited: copy it again")
    return description


def load(kind: Format, folder: str) -> tuple[dict[str, Any], Tensors]:
    description = describe(kind, folder)
    name = description.pop("weights")
    uri = storage.join(folder, name)
    content = storage.read(uri) if storage.is_file(uri) else b""
    if _name(content) != name:
        raise GenreRayError(f"{uri} is missing or damaged: copy the whole {kind.name} folder again")
    return description, safetensors.torch.load(content)


def _name(content: bytes) -> str:
    return f"weights-{hashlib.sha256(content).hexdigest()[:24]}.safetensors"
