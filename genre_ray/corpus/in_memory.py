"""Audio that a program holds, as temporary files, so that it is heard exactly as a file is."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from genre_ray import storage
from genre_ray.corpus import catalog
from genre_ray.corpus.mixing import RATES
from genre_ray.corpus.sources import read_catalogs
from genre_ray.errors import GenreRayError

Sound = storage.Uri | bytes | BinaryIO | np.ndarray | tuple[np.ndarray, int]
"""A source, a file's bytes, an open file, or samples, whose rate goes with them or beside them."""

_MOST_CHANNELS = 8  # a longer side than this is time, and two such sides are a batch


@contextmanager
def catalogued(sounds: Sound | Sequence[Sound], sample_rate: int | None) -> Iterator[pa.Table]:
    """What has no name of its own has its position for an id."""
    each: Any = sounds if _is_several(sounds) else [sounds]
    if all(map(_is_source, each := list(each))):
        yield read_catalogs(each)
        return
    with tempfile.TemporaryDirectory(prefix="genre-ray-") as folder:
        parts = [
            read_catalogs([sound])
            if _is_source(sound)
            else catalog.of_file(
                _name(sound, n), _written(sound, sample_rate, Path(folder, str(n)))
            )
            for n, sound in enumerate(each)
        ]
        table = pa.concat_tables(parts, promote_options="default")
        if len(set(table["id"].to_pylist())) < len(table):
            numbered = [f"{n}/{name}" for n, name in enumerate(table["id"].to_pylist())]
            table = table.set_column(0, "id", pa.array(numbered))
        yield table


def _is_source(sound: object) -> bool:
    return isinstance(sound, str | os.PathLike)


def _is_pair(sound: object) -> bool:
    return (
        isinstance(sound, tuple)
        and len(sound) == 2
        and np.isscalar(sound[1])
        and not isinstance(sound[1], str | bytes)
    )


def _is_several(sounds: Any) -> bool:
    if _is_source(sounds) or _is_pair(sounds) or hasattr(sounds, "read"):
        return False
    if isinstance(sounds, bytes | bytearray | memoryview):
        return False
    return not hasattr(sounds, "__array__") or np.asarray(sounds).dtype.kind in "OU"


def _name(sound: object, position: int) -> str:
    name = getattr(sound, "name", None)
    return os.path.basename(name) if isinstance(name, str) else str(position)


def _written(sound: Any, sample_rate: int | None, path: Path) -> str:
    if isinstance(sound, bytes | bytearray | memoryview):
        path.write_bytes(sound)
    elif hasattr(sound, "read"):
        if not isinstance(sound.read(0), bytes):
            raise GenreRayError('an audio file must be open for bytes: use open(…, "rb")')
        with path.open("wb") as file:
            shutil.copyfileobj(sound, file)
    else:
        import soundfile

        samples, rate = sound if _is_pair(sound) else (sound, sample_rate)
        if rate is None or rate not in RATES:
            raise GenreRayError(
                f"sample_rate is {rate}: an array needs its own, as a whole number of Hz"
            )
        soundfile.write(path, _as_floats(np.asarray(samples)), int(rate), "FLOAT", format="RF64")
    return str(path)


def _as_floats(samples: np.ndarray) -> np.ndarray:
    """(samples,) or (samples, channels), from either order of the two. Integers span their type."""
    if samples.ndim == 2 and len(samples) < samples.shape[1]:
        samples = samples.T
    has_channels = samples.ndim == 2 and 0 < samples.shape[1] <= _MOST_CHANNELS
    if not (samples.ndim == 1 or has_channels) or not (
        samples.dtype.kind == "f" or samples.dtype in (np.int16, np.int32)
    ):
        raise GenreRayError(
            f"audio is floats, int16 or int32 of up to {_MOST_CHANNELS} channels, not"
            f" {samples.shape} {samples.dtype}: give several tracks as a list"
        )
    scale = 1 if samples.dtype.kind == "f" else -np.iinfo(samples.dtype).min
    return (samples / scale).astype(np.float32)
