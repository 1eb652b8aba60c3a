"""The embed stage: audio in, one vector a track out."""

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
from genre_ray.stages.vectors import Reader, Sources, as_list, tabulate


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
        reader = Reader(saved.encoder.embed, saved.extraction, saved.key)
    else:
        loaded = load_model(folder)
        reader = Reader(loaded.embedding, loaded.extraction, loaded.record["weights"])
    target = table_at(out, "embed", overwrite, as_list(sources)) if out else None
    return tabulate(reader, _to_table, sources, target, cataloguing, resources)


def _to_table(rows: list[Row]) -> pa.Table:
    embeddings = pa.array([row.pop("vector") for row in rows], pa.list_(pa.float32()))
    table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(rows[0], pa.string())))
    return table.append_column("embedding", embeddings)
