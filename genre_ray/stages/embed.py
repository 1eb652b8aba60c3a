"""The embed stage: audio or features in, one vector a track out."""

from functools import partial
from typing import Annotated

import pyarrow as pa
from pydantic import Field

from genre_ray import storage
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import start_decoder
from genre_ray.corpus.settings import Cataloguing
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.stages.arguments import Overwrite, table_at
from genre_ray.stages.vectors import Reader, Sources, as_list, tabulate, tracks_in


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
    from genre_ray.inference.embedder import Embedder
    from genre_ray.inference.model import model_folder

    embedder = Embedder.load(folder := model_folder(model))
    reader = Reader(embedder.rows, embedder.extraction, ["embed", embedder.id])
    target = table_at(out, "embed", overwrite, as_list(sources)) if out else None
    to_table = partial(_to_table, {"model": embedder.id, "model_location": folder})
    return tabulate(reader, to_table, tracks_in(sources, cataloguing), target, resources)


def _to_table(maker: dict[str, str], tracks: list[Row]) -> pa.Table:
    vectors = [None if track["rows"] is None else track["rows"][0] for track in tracks]
    schema = pa.schema(dict.fromkeys(["id", "location", "outcome", "detail"], pa.string()))
    table = pa.Table.from_pylist(tracks, schema)
    table = table.append_column("embedding", pa.array(vectors, pa.list_(pa.float32())))
    later = {name: [track[name] for track in tracks] for name in ("artist", "title")}
    for name, values in (later | {k: [v] * len(tracks) for k, v in maker.items()}).items():
        table = table.append_column(name, pa.array(values, pa.string()))
    return table
