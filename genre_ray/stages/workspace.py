"""A command's output folder, its cache, and the options that apply to all its work."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from genre_ray import storage
from genre_ray.corpus.settings import Cataloguing
from genre_ray.corpus.spelling import spelling_key
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.feature_set import FORMAT
from genre_ray.storage import outputs
from genre_ray.wording import label_options, some

if TYPE_CHECKING:
    from genre_ray.classifiers.methods import Training

_RESULTS = ("model.json", "model/model.json", "metrics.json")


@dataclass(frozen=True)
class Workspace:
    root: str
    cache: str
    resources: Resources
    cataloguing: Cataloguing
    overwrite: bool

    @classmethod
    def claim(
        cls,
        kind: str,
        source: storage.Uri,
        out: storage.Uri,
        resources: Resources,
        cataloguing: Cataloguing,
        overwrite: bool,
    ) -> Self:
        storage.check_access(uri := storage.absolute(source))
        if not storage.is_file(uri) and next(storage.walk(uri, lambda *_: None), None) is None:
            raise GenreRayError(f"{source} does not exist, or is an empty folder")
        root = cluster.check_durable(out)
        cache = cluster.check_durable(resources.cache or storage.join(root, "cache"))
        outputs.claim(root, kind)
        outputs.claim(cache, "cache")
        return cls(root, cache, resources, cataloguing, overwrite)

    @property
    def logs(self) -> str:
        return storage.join(self.root, "logs")

    def shared(self, *feature_sets: str) -> list[str]:
        """A file in each folder that a cluster's nodes must all see."""
        return [*map(outputs.marker_of, (self.root, self.cache)), *map(FORMAT.uri, feature_sets)]

    def check_replaces(self, training: Training, classes: Collection[str] | None = None) -> None:
        """Refuse to replace a model or a result by one of another label, or that lacks classes."""
        uris = (storage.join(self.root, name) for name in _RESULTS)
        if self.overwrite or not (uri := next(filter(storage.is_file, uris), None)):
            return
        try:
            earlier = json.loads(storage.read(uri))
            its, its_classes = earlier.get("settings", earlier)["training"], earlier["classes"]
            its_label = label_options(its["label"], its.get("multi_label", False))
        except ValueError, KeyError:  # it is damaged, so nothing is lost
            return
        kept = set(map(spelling_key, its_classes if classes is None else classes))
        label = label_options(training.label, training.multi_label)
        if its_label.lower() != label.lower():
            difference = f"is for --label {its_label}, not {label}"
        elif lost := [name for name in its_classes if spelling_key(name) not in kept]:
            difference = f"knows {some(lost)}, which these tracks lack"
        else:
            return
        raise GenreRayError(
            f"what {self.root} holds {difference}: choose another folder, or give --overwrite"
        )
