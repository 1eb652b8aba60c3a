"""The catalog stage: any source in, a table of its tracks out."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from genre_ray import storage
from genre_ray.corpus import listing, tables
from genre_ray.corpus.settings import Cataloguing
from genre_ray.corpus.sources import read_catalog
from genre_ray.errors import GenreRayError
from genre_ray.execution import cluster
from genre_ray.stages.arguments import AUDIO


def catalog(
    source: Annotated[
        str, Field(description=f"{AUDIO}; a Jamendo dump; or jamendo:TAG,TAG for its API")
    ],
    *,
    out: Annotated[str, Field(description="the table to write: .csv, .tsv or .parquet")],
    cataloguing: Cataloguing = Cataloguing(),
) -> pa.Table:
    target = cluster.check_durable(out)
    tables.check_writable(target)
    if not source.startswith("jamendo:") and target == storage.absolute(source):
        raise GenreRayError(f"{out} is the input as well: writing it would destroy it")
    tracks = read_catalog(source, cataloguing)
    listing.write_listing(tracks, target)
    return tracks
