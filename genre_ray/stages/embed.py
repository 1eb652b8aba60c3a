"""The embed stage: audio in, one vector a track out."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from genre_ray import storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import start_decoder
from genre_ray.corpus.settings import Cataloguing
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.tracks import Track
from genre_ray.stages.arguments import Overwrite, table_at
from genre_ray.stages.vectors import Reader, Sources, as_list, catalog_of, tabulate


@cluster.ray_scope()
def embed(
    model: Annotated[storage.Uri, Field(description="a model or an encoder")],
    sources: Sources,
    *,
    out: Annotated[
        storage.Uri | None, Field(description="the table to write: .parquet, .jsonl, .csv or .tsv")
    ] = None,
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> pa.Table:
    """One vector a track, in the column `embedding`."""
    start_decoder()
    from genre_ray.encoders.saved import FORMAT, SavedEncoder
    from genre_ray.inference.model import load_model, model_folder

    if FORMAT.is_at(folder := model_folder(model)):
        saved = SavedEncoder.load(folder)
        reader = Reader(partial(_row, saved.encoder.embed), saved.extraction, ["embed", saved.key])
    else:
        loaded = load_model(folder)
        key = ["embed", loaded.record["weights"]]
        reader = Reader(partial(_row, loaded.embedding), loaded.extraction, key)
    target = table_at(out, "embed", overwrite, as_list(sources)) if out else None
    return tabulate(reader, _to_table, catalog_of(sources, cataloguing), target, resources)


def _row(embedding: Callable[[np.ndarray], np.ndarray], track: Track) -> np.ndarray:
    return embedding(np.stack(track.excerpts))[None]


def _to_table(tracks: list[Row]) -> pa.Table:
    vectors = [None if track["rows"] is None else track["rows"][0] for track in tracks]
    schema = pa.schema(dict.fromkeys(["id", "location", "outcome", "detail"], pa.string()))
    table = pa.Table.from_pylist(tracks, schema)
    return table.append_column("embedding", pa.array(vectors, pa.list_(pa.float32())))
