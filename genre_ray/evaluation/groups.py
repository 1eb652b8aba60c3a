"""Which tracks belong together: copies of one recording, one artist's, or one album's."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from genre_ray.corpus.artists import artists_in, is_placeholder
from genre_ray.evaluation.copies import find_copies
from genre_ray.features.recordings import Recordings

Keys = Iterable[Iterable[Hashable]]
"""Any number of keys for each track."""


def connected(count: int, *kinds: Keys, pairs: Iterable[Iterable[int]] = ()) -> np.ndarray:
    """Each track's group: tracks that share a key of one kind, or are a pair, are in one."""
    links = [tuple(pair) for pair in pairs]
    for keys in kinds:
        first: dict[Hashable, int] = {}
        links += [(i, first.setdefault(key, i)) for i, own in enumerate(keys) for key in own]
    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def copy_groups(recordings: Recordings) -> np.ndarray:
    """A number a track, which copies share, also re-encoded, trimmed or at another level."""
    pairs = recordings.owners[find_copies(recordings.sketches)]
    return connected(len(recordings), zip(recordings.audio), pairs=pairs)


def is_among(recordings: Recordings, others: Recordings) -> np.ndarray:
    """For each track, whether `others` have a copy of it, or any part of its file."""
    known = {*others.audio, *others.files}
    hashes = zip(recordings.audio, recordings.files, strict=True)
    found = np.array([not known.isdisjoint(pair) for pair in hashes])
    found[recordings.owners[find_copies(recordings.sketches, others.sketches)[:, 0]]] = True
    return found


def keys_of(tracks: pa.Table, unit: str) -> list[frozenset[Hashable]]:
    """For "artist" or "album". A placeholder such as "Unknown Artist" has none."""
    artists = artists_in(tracks["artist"].to_pylist())
    if unit == "artist":
        return list(map(frozenset, artists))
    return [
        frozenset(
            (own, album) for own in own_artists or [None] if album and not is_placeholder(album)
        )
        for own_artists, album in zip(artists, tracks["album"].to_pylist(), strict=True)
    ]


def commonest_keys(keys: list[frozenset[Hashable]]) -> list[frozenset[Hashable]]:
    """Of each track's keys, only the one that most tracks have."""
    counts = Counter(chain.from_iterable(keys))
    return [frozenset(sorted(own, key=lambda key: (-counts[key], str(key)))[:1]) for own in keys]


def shares_a_key(keys: list[frozenset[Hashable]], part: np.ndarray, rest: np.ndarray) -> int:
    """How many tracks at the positions `part` share a key with one at `rest`."""
    known = set(chain.from_iterable(keys[position] for position in rest))
    return sum(not known.isdisjoint(keys[position]) for position in part)
