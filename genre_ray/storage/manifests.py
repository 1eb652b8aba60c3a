"""The JSON file that says what a stored folder is, and in which version of its format."""

import json
from typing import Any, NamedTuple

from genre_ray import __version__, storage
from genre_ray.errors import GenreRayError


class Format(NamedTuple):
    name: str
    version: int
    stem: str = "weights"  # of its file of tensors, if it has one

    def uri(self, folder: str) -> str:
        return storage.join(folder, self.name.replace(" ", "-") + ".json")

    def is_at(self, folder: str) -> bool:
        return storage.is_file(self.uri(folder))

    def encode(self, content: dict[str, Any]) -> bytes:
        header = {"format": self.name, "version": self.version, "written_by": __version__}
        return json.dumps(header | content, indent=1, ensure_ascii=False).encode()

    def read(self, folder: str) -> dict[str, Any]:
        storage.check_access(folder)
        if not self.is_at(folder):
            raise GenreRayError(f"there is no {self.name} at {folder}")
        try:
            content = json.loads(storage.read(self.uri(folder)))
            newer = content["version"] > self.version
        except ValueError, KeyError, TypeError:
            raise GenreRayError(f"{self.uri(folder)} is damaged") from None
        if newer:
            raise GenreRayError(
                f"{folder} is in {self.name} format {content['version']}, and this release reads"
                f" up to {self.version}: upgrade genre-ray"
            )
        return content
