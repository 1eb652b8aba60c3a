"""A feature set as a stream of labelled examples, for other people's networks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from genre_ray import storage
from genre_ray.classifiers.methods import Training
from genre_ray.corpus.folders import SPLIT_NAMES
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import labels
from genre_ray.execution.data import dataset_of
from genre_ray.features.feature_set import FeatureSet
from genre_ray.training.tracks import TrackFrames

Example = dict[str, Any]


class FeatureDataset(IterableDataset[Example]):
    """One example an excerpt: its track's `id`, its `frames`, and its `label`.

    A label is the number of one of `classes` or, for tags, a row of 0s and 1s. Tracks without one
    are left out, unless `label` is None. `frames` cuts or repeats each excerpt to one length, so
    that they stack; with `shuffle`, the cut and the order are new each epoch.
    """

    def __init__(
        self,
        features: storage.Uri,
        *,
        label: str | None = "genre",
        multi_label: bool = False,
        split: str | None = None,
        frames: int | None = None,
        shuffle: bool = False,
    ) -> None:
        found, self.classes = FeatureSet.open(features), list[str]()
        index, self._labels = found.tracks, None
        if label:
            choice = Training(label=label, multi_label=multi_label).tag_choice
            index = labels.with_labels(index, label.lower(), choice, [])
            task, targets = labels.task_of(index, label, choice, [])
            self.classes = task.classes  # of all splits, so that they number them alike
            self._labels = targets if task.is_exclusive else targets.astype(np.float32)
        self._ids, self._tracks = (
            index["id"].to_pylist(),
            TrackFrames.of_set(replace(found, index=index)),
        )
        is_kept = _in_split(index, split) if split else np.ones(len(index), bool)
        self._blocks = [own for block in self._tracks.blocks() if len(own := block[is_kept[block]])]
        if frames is not None and frames < 1:
            raise GenreRayError(f"frames is {frames}: give 1 or more")
        self._frames, self._shuffle, self._epoch = frames, shuffle, 0

    def __len__(self) -> int:
        return sum(int(self._tracks.excerpts[block].sum()) for block in self._blocks)

    def __iter__(self) -> Iterator[Example]:
        """A DataLoader's workers each read their own shards, a few at a time."""
        worker, self._epoch = get_worker_info(), self._epoch + 1
        seed = worker.seed - worker.id if worker else int(torch.randint(2**62, ()))
        random, blocks = np.random.default_rng([seed, self._epoch]), self._blocks
        if self._shuffle:
            blocks = [random.permutation(blocks[n]) for n in random.permutation(len(blocks))]
        blocks = blocks[worker.id :: worker.num_workers] if worker else blocks
        for positions, tracks in zip(blocks, self._tracks.load(blocks), strict=True):
            yield from _examples(
                self._facts(positions), tracks, self._frames, random if self._shuffle else None
            )

    def to_ray(self) -> Any:
        """The same examples as a lazy `ray.data.Dataset`, one block a shard, in stored order."""
        pieces = [(self._facts(block), self._tracks.alone(block)) for block in self._blocks]
        return dataset_of(partial(_of_shard, self._frames), pieces)

    def _facts(self, positions: np.ndarray) -> list[Example]:
        known = self._labels
        return [
            {"id": self._ids[n]} | ({} if known is None else {"label": known[n]}) for n in positions
        ]


def _in_split(index: Any, split: str) -> np.ndarray:
    stated = index["split"].to_pylist() if "split" in index.column_names else []
    parts = [SPLIT_NAMES.get(name := (value or "").lower(), name) for value in [split, *stated]]
    if parts[0] not in parts[1:]:
        raise GenreRayError(f"no track is in the split {split!r}")
    return np.array(parts[1:]) == parts[0]


def _of_shard(length: int | None, piece: tuple[list[Example], TrackFrames]) -> list[Example]:
    return list(_examples(piece[0], piece[1].mapped(np.asarray), length, None))


def _examples(
    facts: list[Example],
    tracks: list[np.ndarray],
    length: int | None,
    random: np.random.Generator | None,
) -> Iterator[Example]:
    for own, track in zip(facts, tracks, strict=True):
        for excerpt in track:
            count = length or len(excerpt)
            spare = max(0, len(excerpt) - count)
            start = random.integers(spare + 1) if random else spare // 2
            yield own | {"frames": excerpt.take(start + np.arange(count), 0, mode="wrap")}
