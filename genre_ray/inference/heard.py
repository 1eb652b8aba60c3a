"""What a model was trained on, kept beside it so that a later test can tell what is new to it."""

from dataclasses import dataclass
from typing import Self

from genre_ray.corpus.artists import artists_in
from genre_ray.features.recordings import Recordings
from genre_ray.fingerprints import fingerprint
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format

_FORMAT = Format("heard", 1, "heard")


@dataclass(frozen=True)
class Heard:
    recordings: Recordings
    artists: frozenset[str]  # hashes, since a model may go to people who must not see the catalogue

    @classmethod
    def of(cls, recordings: Recordings, credits: list[str | None]) -> Self:
        return cls(recordings, frozenset().union(*hashed_artists(credits)))

    def save(self, folder: str, model: str) -> None:
        description = {"model": model, "artists": sorted(self.artists)}
        weights.save(_FORMAT, folder, description, self.recordings.tensors())

    @classmethod
    def load(cls, folder: str, model: str) -> Self | None:
        """None unless it is there, and is that model's."""
        if not _FORMAT.is_at(folder):
            return None
        description, tensors = weights.load(_FORMAT, folder)
        found = cls(Recordings.taken_from(tensors), frozenset(description["artists"]))
        return found if description["model"] == model else None


def hashed_artists(credits: list[str | None]) -> list[frozenset[str]]:
    return [frozenset(map(fingerprint, keys)) for keys in artists_in(credits)]
