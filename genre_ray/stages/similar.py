"""The similar stage: queries in, their nearest tracks out."""

import os
from typing import Annotated

import pyarrow as pa
from pydantic import Field

from genre_ray import progress, storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.inference.library import MOST_NEIGHBOURS, Library
from genre_ray.stages.arguments import AUDIO, Overwrite, Table, table_at
from genre_ray.stages.embed import embed
from genre_ray.stages.vectors import Sources, as_list

_SCHEMA = pa.schema(
    {"query": pa.string(), "rank": pa.int64(), "similarity": pa.float64()}
    | dict.fromkeys(["id", "location", "artist", "title"], pa.string())
)


@cluster.ray_scope()
def similar(
    vectors: Annotated[storage.Uri, Field(description="the table that `embed` wrote")],
    queries: Annotated[Sources, Field(description=f"each an id in that table, or {AUDIO}")],
    *,
    top: Annotated[int, Field(ge=1, le=MOST_NEIGHBOURS, description="tracks a query")] = 10,
    model: Annotated[
        storage.Uri | None, Field(description="the model that made the vectors, if it has moved")
    ] = None,
    out: Table = None,
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> pa.Table:
    """One row a query and rank. A query is never its own neighbour."""
    names = [os.fspath(query) for query in as_list(queries)]
    target = table_at(out, "similar", overwrite, [vectors]) if out else None
    library = Library(vectors)
    found = {name: library.near_id(name, top) for name in names if name in library}
    if sounds := [name for name in names if name not in library]:
        found |= _of_audio(sounds, library, model, top, resources)
    rows = [{"query": name} | row for name, own in found.items() for row in own]
    table = pa.Table.from_pylist(rows, _SCHEMA)
    if target:
        target.write(tables.encoded(table, target.uri))
    return table


def _of_audio(
    sources: list[str], library: Library, model: storage.Uri | None, top: int, resources: Resources
) -> dict[str, list[Row]]:
    for source in sources:
        uri = storage.absolute(source)
        if not storage.is_file(uri) and next(storage.walk(uri), None) is None:
            raise GenreRayError(f"{source} is neither an id in {library.uri} nor a file or folder")
    if not (model := model or library.model_location):
        raise GenreRayError(f"{library.uri} does not say which model made it: give --model")
    from genre_ray.inference.embedder import Embedder

    library.check_made_by(Embedder.load(model).id, model)
    found, failures = {}, []
    table = embed(model, sources, resources=resources)
    for row, vector in zip(
        table.drop_columns("embedding").to_pylist(), table["embedding"], strict=True
    ):
        if row["outcome"] == "ok":
            found[row["id"]] = library.near(vector.values.to_numpy(), top, location=row["location"])
        else:
            failures.append(f"{row['id']} is {row['outcome']}: {row['detail']}")
    if not found:
        raise GenreRayError(failures[0])
    for failure in failures:
        progress.say(failure)
    return found
