"""The encoder folder (docs/formats.md)."""

from dataclasses import dataclass
from typing import Self

import torch

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.features.settings import Extraction
from genre_ray.models import saved
from genre_ray.models.encoder import Encoder
from genre_ray.models.settings import METHODS, Pretraining, Training
from genre_ray.storage.manifests import Format

FORMAT = Format("encoder", 1)

_HASH_BYTES = 12


@dataclass(frozen=True)
class SavedEncoder:
    encoder: Encoder
    extraction: Extraction
    settings: Pretraining
    key: str  # names its data and settings
    heard: frozenset[str]  # the audio hashes of the tracks that it was trained on

    def save(self, folder: str) -> None:
        description = {
            "extraction": self.extraction.model_dump(mode="json"),
            "settings": self.settings.model_dump(mode="json"),
            "key": self.key,
            "tracks": len(self.heard),
            "layers": [layer.summary() for layer in self.encoder.layers],
            "histories": [layer.history for layer in self.encoder.layers],
        }
        hashes = bytearray.fromhex("".join(sorted(self.heard)))
        heard = torch.frombuffer(hashes, dtype=torch.uint8).view(-1, _HASH_BYTES)
        saved.save(FORMAT, folder, description, self.encoder.tensors() | {"heard": heard})

    def check_suits(self, training: Training) -> None:
        """A network may use the lower layers alone, but no others."""
        check_takes_encoder(training)
        sizes = self.encoder.sizes
        if training.layers and training.layers != sizes[: len(training.layers)]:
            raise GenreRayError(f"--layers is {training.layers}, but the encoder's are {sizes}")
        if training.context not in (None, self.encoder.context):
            raise GenreRayError(
                f"--context is {training.context}, but the encoder's is {self.encoder.context}"
            )

    @classmethod
    def load(cls, uri: storage.Uri) -> Self:
        description, tensors = saved.load(FORMAT, storage.absolute(uri))
        settings = Pretraining(**description["settings"])
        return cls(
            Encoder.of(tensors, description["histories"], settings.context),
            Extraction(**description["extraction"]),
            settings,
            description["key"],
            frozenset(row.tobytes().hex() for row in tensors["heard"].numpy()),
        )


def check_takes_encoder(training: Training) -> None:
    if not METHODS[training.method].takes_encoder:
        raise GenreRayError(
            f"{training.method} is not pre-trained: it takes no encoder or unlabelled set"
        )
