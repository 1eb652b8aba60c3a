"""What gives a track its vector: a model, or an encoder."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from genre_ray import storage
from genre_ray.encoders import saved
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Track
from genre_ray.inference.model import load_model, model_folder
from genre_ray.storage import weights


class Embedder(NamedTuple):
    id: str  # of its weights
    extraction: Extraction
    function: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def load(cls, uri: storage.Uri) -> Self:
        if not saved.FORMAT.is_at(folder := model_folder(uri)):
            model = load_model(folder)
            return cls(model.id, model.extraction, model.embedding)
        name = weights.short_name(weights.describe(saved.FORMAT, folder)["weights"])
        found = saved.SavedEncoder.load(folder)
        return cls(name, found.extraction, found.encoder.embed)

    def rows(self, track: Track) -> np.ndarray:
        """(1, units)."""
        return self.function(np.stack(track.excerpts))[None]
