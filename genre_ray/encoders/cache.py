"""Finished encoders and their checkpoints, each named for its data, settings and revision."""

from dataclasses import dataclass

from genre_ray import storage
from genre_ray.encoders.encoder import Encoder
from genre_ray.encoders.objectives import Objective, Watcher
from genre_ray.features.layout import Layout
from genre_ray.fingerprints import fingerprint
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers

_FORMAT = Format("layers", 1)


@dataclass(frozen=True)
class EncoderCache:
    folder: str | None = None  # None keeps nothing
    data_key: str = ""
    logs: str | None = None
    checkpoint_seconds: float = 60
    title: str = ""  # of the progress bar, if one is wanted

    def key(self, objective: Objective) -> str:
        return fingerprint(self.data_key, objective)

    def has(self, objective: Objective) -> bool:
        return bool(self.folder) and _FORMAT.is_at(self._uri("layers", objective))

    def get(self, objective: Objective, layout: Layout) -> Encoder:
        description, tensors = weights.load(_FORMAT, self._uri("layers", objective))
        return objective.build(layout).restored(tensors, description["histories"])

    def trained(
        self,
        objective: Objective,
        tracks: TrackFrames,
        workers: Workers = Workers(),
        watch: Watcher | None = None,
    ) -> Encoder:
        """The encoder, on the CPU. It is trained unless it is here."""
        if workers.agree(self.has(objective)):
            return self.get(objective, tracks.layout)
        encoder = objective.train(tracks, workers, self, watch).cpu().eval().requires_grad_(False)
        if self.folder and workers.is_leader:
            description = {"histories": encoder.histories}
            weights.save(_FORMAT, self._uri("layers", objective), description, encoder.state_dict())
            self.checkpointer(objective, workers).discard()
        return encoder

    def checkpointer(self, objective: Objective, workers: Workers, part: str = "") -> Checkpointer:
        name = f"layer{len(objective.layers)}-{self.key(objective)[:8]}"
        return Checkpointer(
            workers,
            self.title and self.title + part,
            self.folder and self._uri("checkpoints", objective),
            self.logs and storage.join(self.logs, name),
            self.checkpoint_seconds,
        )

    def _uri(self, kind: str, objective: Objective) -> str:
        return storage.join(self.folder or "", kind, self.key(objective))
