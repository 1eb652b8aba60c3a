"""The model and the vectors that a replica answers with, kept as new as their files."""

import logging
from typing import NamedTuple

from genre_ray import storage
from genre_ray.inference.library import Library
from genre_ray.inference.model import FORMAT, Model, load_model, model_folder
from genre_ray.storage import weights


class Search(NamedTuple):
    library: Library
    model: Model  # that made its vectors


class Loaded:
    """After a new model, `search` keeps the old one until the vectors are new too."""

    def __init__(self, model: str, vectors: str | None, *, trust_remote_code: bool) -> None:
        self._uri, self._vectors, self._is_trusted = model, vectors, trust_remote_code
        self.model = self._opened(model)
        self.search: Search | None = None
        self._tried: object = None
        if vectors:
            self._open_vectors(vectors)

    def refresh(self) -> None:
        """What does not load, such as a folder that is half copied, changes nothing."""
        try:
            if (
                weights.describe(FORMAT, model_folder(self._uri))["weights"]
                != self.model.record["weights"]
            ):
                self.model = self._opened(self._uri)
            if self._vectors:
                self._open_vectors(self._vectors)
        except Exception as error:
            logging.getLogger("ray.serve").warning("still answering as before: %s", error)

    def _opened(self, uri: str) -> Model:
        model = load_model(uri)
        model.extraction.chosen.prepare(trust_remote_code=self._is_trusted)
        return model

    def _open_vectors(self, uri: str) -> None:
        state = (storage.describe([uri]).get(uri), self.model.id)
        if state != self._tried:
            library = Library(uri)
            self._tried = state
            if library.model == self.model.id:
                self.search = Search(library, self.model)
