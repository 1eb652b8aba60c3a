"""A command's output folder, its cache, and the resources that it may use."""

from dataclasses import dataclass
from typing import Self

from genre_ray import storage
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.storage import outputs


@dataclass(frozen=True)
class Workspace:
    root: str
    cache: str
    resources: Resources

    @classmethod
    def claim(
        cls, out: storage.Uri, kind: str, resources: Resources, *, reading: storage.Uri
    ) -> Self:
        source = storage.absolute(reading)
        storage.check_access(source)
        if not storage.is_file(source) and next(storage.walk(source), None) is None:
            raise GenreRayError(f"{reading} does not exist, or is an empty folder")
        root = cluster.check_durable(out)
        cache = cluster.check_durable(resources.cache or storage.join(root, "cache"))
        outputs.claim(root, kind)
        outputs.claim(cache, "cache")
        return cls(root, cache, resources)

    @property
    def logs(self) -> str:
        return storage.join(self.root, "logs")

    def check_shared(self, *inputs: str) -> None:
        cluster.check_shared(outputs.marker_of(self.root), outputs.marker_of(self.cache), *inputs)
