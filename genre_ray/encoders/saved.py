"""The encoder folder (docs/formats.md)."""

from dataclasses import dataclass, replace
from typing import Self

from genre_ray import storage
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Pretraining
from genre_ray.features.recordings import Recordings
from genre_ray.features.settings import Extraction
from genre_ray.fingerprints import fingerprint
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format

FORMAT = Format("encoder", 2)


@dataclass(frozen=True)
class SavedEncoder:
    encoder: Encoder
    extraction: Extraction
    settings: Pretraining
    key: str  # names its data and settings
    heard: Recordings  # the tracks that it was trained on

    def save(self, folder: str) -> None:
        description = {
            "extraction": self.extraction.model_dump(mode="json"),
            "settings": self.settings.model_dump(mode="json"),
            "key": self.key,
            "tracks": len(self.heard),
            "layers": self.encoder.summary(),
            "histories": self.encoder.histories,
        }
        weights.save(FORMAT, folder, description, self.encoder.state_dict() | self.heard.tensors())

    @classmethod
    def load(cls, uri: storage.Uri) -> Self:
        description, tensors = weights.load(FORMAT, storage.absolute(uri))
        extraction = Extraction.stored(description["extraction"])
        settings = Pretraining(**description["settings"])
        heard = Recordings.taken_from(tensors)
        encoder = settings.chosen.build(extraction.chosen.layout)
        encoder = encoder.restored(tensors, description["histories"])
        return cls(encoder, extraction, settings, description["key"], heard)

    def lowest(self, layers: tuple[int, ...]) -> Self:
        """The encoder of one of its objective's `stages`."""
        if layers == self.settings.layers:
            return self
        settings, tensors = self.settings.with_(layers=layers), self.encoder.state_dict()
        encoder = settings.chosen.build(self.extraction.chosen.layout)
        kept = {name: tensors[name] for name in encoder.state_dict()}
        encoder = encoder.restored(kept, self.encoder.histories[: len(layers)])
        return replace(self, encoder=encoder, settings=settings, key=fingerprint(self.key, layers))
