"""The table that `embed` wrote, opened for finding a track's nearest."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from genre_ray import storage
from genre_ray.corpus import columns, tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.cells import read_cells
from genre_ray.corpus.grids import Header, column_key
from genre_ray.errors import GenreRayError
from genre_ray.inference.neighbours import Neighbours

MOST_NEIGHBOURS = 1000
_MOST_TEXT_BYTES = 10**9
_TEXTS = ["id", "location", "artist", "title", "model", "model_location"]


class Library:
    """`model` and `model_location` are None in the tables of releases before 0.3."""

    def __init__(self, uri: storage.Uri) -> None:
        self.uri = storage.absolute(uri)
        tables.check_writable(self.uri)
        if not storage.is_file(self.uri):
            raise GenreRayError(f"there is no table at {self.uri}: `genre-ray embed` writes one")
        try:
            self._tracks, vectors = _read(self.uri)
        except KeyError, ValueError, TypeError, pa.ArrowException:
            raise GenreRayError(
                f"{self.uri} is not a table of vectors that `embed` wrote"
            ) from None
        if len(models := self._tracks["model"].unique().to_pylist()) > 1:
            raise GenreRayError(
                f"{self.uri} mixes the vectors of {len(models)} models: embed again"
            )
        if not np.isfinite(vectors.sum()):
            raise GenreRayError(f"{self.uri} has vectors that are not finite: embed again")
        self.model, self.model_location = models[0], self._tracks["model_location"][0].as_py()
        self._neighbours = Neighbours(vectors)

    def __len__(self) -> int:
        return len(self._tracks)

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def check_made_by(self, model: str, name: storage.Uri) -> None:
        if self.model not in (None, model):
            raise GenreRayError(
                f"the vectors in {self.uri} are of model {self.model}, and {name} is {model}:"
                " embed again, or give the model that made them"
            )

    def near_id(self, name: str, top: int = 10) -> list[Row]:
        position = self._positions[name]
        return self._near(self._neighbours[position], top, [position])

    def near(self, vector: np.ndarray, top: int = 10, *, location: str | None = None) -> list[Row]:
        """Rows with a `rank` and a `similarity`. Those of the query's own file are left out."""
        if vector.shape != (self._neighbours.width,):
            raise GenreRayError(
                f"the vectors in {self.uri} have {self._neighbours.width} numbers, and this"
                f" model's {len(vector)}: give the model that made them"
            )
        own = np.flatnonzero(pc.equal(self._tracks["location"], location)) if location else ()
        return self._near(self._neighbours.unit(vector), top, own)

    def _near(self, unit: np.ndarray, top: int, skipped: Collection[int]) -> list[Row]:
        positions, cosines = self._neighbours.nearest(unit, top + len(skipped))
        kept = np.flatnonzero(~np.isin(positions, list(skipped)))[:top]
        rows = self._tracks.select(_TEXTS[:4]).take(positions[kept]).to_pylist()
        return [
            {"rank": rank, "similarity": float(cosine)} | row
            for rank, (cosine, row) in enumerate(zip(cosines[kept], rows, strict=True), start=1)
        ]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._tracks["id"].to_pylist())}


def _read(uri: str) -> tuple[pa.Table, np.ndarray]:
    """The tracks that have a vector, and those vectors."""
    if tables.suffix(uri) == ".parquet":
        table = pq.ParquetFile(pa.BufferReader(storage.read(uri))).read()
        lists = table["embedding"]
    else:
        if storage.describe([uri])[uri].size > _MOST_TEXT_BYTES:
            raise GenreRayError(f"{uri} is over 1 GB of text: embed into a .parquet table")
        table = read_cells(uri, Header(["embedding"], _TEXTS))
        table = table.rename_columns(list(map(column_key, table.column_names)))
        numbers = pc.split_pattern(table["embedding"], tables.LIST_SEPARATOR)
        lists = numbers.cast(pa.list_(pa.float32()))
    (width,) = pc.list_value_length(lists).drop_null().unique().to_pylist()
    texts = pa.table([columns.get(table, name).cast(pa.string()) for name in _TEXTS], _TEXTS)
    vectors = pc.list_flatten(lists).to_numpy().reshape(-1, width)
    return texts.filter(lists.is_valid()).combine_chunks(), vectors
