"""A pretrained model's files: on the Hugging Face hub or in a folder, and at one revision."""

import hashlib
import json
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, field_validator

from genre_ray.errors import GenreRayError
from genre_ray.features.pretrained import families
from genre_ray.fingerprints import fingerprint
from genre_ray.settings import Settings
from genre_ray.wording import first_line

_DESCRIPTION = ["config.json", "preprocessor_config.json", "processor_config.json", "*.py"]
_SAFE_WEIGHTS = ["model.safetensors", "model-*.safetensors", "model.safetensors.index.json"]
_PICKLED_WEIGHTS = ["pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"]


class Checkpoint(Settings):
    """All that is known of a model without its files, which stored frames therefore never need."""

    source: str  # a hub name, or an absolute path
    family: str
    has_own_code: bool
    sample_rate: PositiveInt
    window: PositiveInt  # in samples
    units: tuple[PositiveInt, ...] = Field(min_length=2)  # of each layer

    @field_validator("family")
    @classmethod
    def _known(cls, family: str) -> str:
        if family not in families.FAMILIES:
            raise ValueError(f"{family!r} is a kind of model that this release does not know")
        return family

    @property
    def window_seconds(self) -> float:
        return self.window / self.sample_rate

    @classmethod
    def look_up(cls, source: str, revision: str | None) -> tuple[Self, str]:
        """With its exact revision. Of a hub's model, only the description is downloaded."""
        folder, exact = _files(source, revision, _DESCRIPTION)
        config = _read(source, folder / "config.json")
        family = families.family_of(config)
        if not family and "auto_map" not in config:
            raise GenreRayError(
                f"hf:{source} is a model of type {config.get('model_type')!r}, and features come"
                f" only from {', '.join(families.MODEL_TYPES)}, or models like wav2vec2 that bring"
                " their own code"
            )
        if config.get("quantization_config"):  # loading it can download a kernel and run it
            raise GenreRayError(f"hf:{source} is quantised: give the model that it was made from")
        kind, preprocessor = family or families.WAVEFORM, _preprocessor(source, folder)
        try:
            rate = preprocessor["sampling_rate"]
            found = cls(
                source=source,
                family=kind,
                has_own_code=not family,
                sample_rate=rate,
                window=round(families.window_seconds_of(kind, preprocessor) * rate),
                units=tuple(families.units_of(kind, config)),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise GenreRayError(
                f"hf:{source} is not configured as a {kind} model is: {first_line(error)}"
            ) from None
        return found, exact

    def fetch(self, revision: str, *, is_trusted: bool) -> Path:
        """The folder that holds those very weights."""
        if self.look_up(self.source, revision)[0].with_(window=self.window) != self:
            raise GenreRayError(f"hf:{self.source} is not the model that these settings describe")
        if self.has_own_code and not is_trusted:
            raise GenreRayError(
                f"hf:{self.source} brings its own Python code: read it, and if you trust it, add"
                " --trust-remote-code to this command"
            )
        folder, _ = _files(self.source, revision, _DESCRIPTION + _SAFE_WEIGHTS)
        if _matching(folder, _SAFE_WEIGHTS):
            return folder
        if not is_trusted:
            raise GenreRayError(
                f"hf:{self.source} has no model.safetensors. If its weights are a pickle"
                " (pytorch_model.bin) that you trust, add --trust-remote-code to this command"
            )
        if not _matching(_files(self.source, revision, _PICKLED_WEIGHTS)[0], _PICKLED_WEIGHTS):
            raise GenreRayError(f"hf:{self.source} has no model.safetensors or pytorch_model.bin")
        return folder


def source_of(name: str) -> str:
    """A folder's absolute path, or else the hub name as it is."""
    if not name or "://" in name:
        raise GenreRayError(
            f"--features is 'hf:{name}': give a hub name, such as hf:openai/whisper-base, or a"
            " local folder"
        )
    is_folder = name.startswith((".", "~", "/")) or os.path.isdir(name)
    return os.path.abspath(os.path.expanduser(name)) if is_folder else name


def _files(source: str, revision: str | None, patterns: list[str]) -> tuple[Path, str]:
    """Their folder and its exact revision: the hub's commit, or a hash of the model's files."""
    if not find_spec("transformers"):
        raise GenreRayError(f"hf:{source} needs transformers: pip install 'genre-ray[hf]'")
    if not os.path.isabs(source):
        folder = _download(source, revision, patterns)
        return folder, folder.name
    if not (folder := Path(source)).is_dir():
        raise GenreRayError(f"hf:{source} is not a folder: the model must be there, on every node")
    files = _matching(folder, _DESCRIPTION + _SAFE_WEIGHTS + _PICKLED_WEIGHTS)
    exact = fingerprint({file.name: _digest(file, _version(file)) for file in files})
    if revision not in (None, exact):
        raise GenreRayError(
            f"{source} holds other weights or settings (revision {exact}) than those that are"
            f" needed (revision {revision}): put those back, or extract and train anew"
        )
    return folder, exact


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # its HTTP client's errors share no base with its own
        raise GenreRayError(
            f"hf:{name}{f' at revision {revision}' if revision else ''} is not a folder, and cannot"
            " be had from the Hugging Face hub or its local cache: check the name, the network, and"
            f" HF_TOKEN if the model is gated ({first_line(error)})"
        ) from None


def _preprocessor(source: str, folder: Path) -> dict[str, Any]:
    """transformers saves it alone, or inside the settings of a whole processor."""
    joint = folder / "processor_config.json"
    inside = _read(source, joint).get("feature_extractor") if joint.is_file() else None
    return inside or _read(source, folder / "preprocessor_config.json")


def _read(source: str, file: Path) -> dict[str, Any]:
    try:
        return {**json.loads(file.read_bytes())}
    except FileNotFoundError:
        raise GenreRayError(
            f"hf:{source} has no {file.name}, so it is no audio model in the format of transformers"
        ) from None
    except ValueError, TypeError:
        raise GenreRayError(f"{file} is not a JSON object") from None


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return [file for pattern in patterns for file in folder.glob(pattern) if file.is_file()]


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_ctime_ns


@cache
def _digest(file: Path, version: tuple[int, int]) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
