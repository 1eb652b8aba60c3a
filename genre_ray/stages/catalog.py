"""The catalog stage: any source in, a table of its tracks out."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from genre_ray.corpus import listing, tables
from genre_ray.corpus.locations import check_locations
from genre_ray.corpus.settings import Cataloguing
from genre_ray.corpus.sources import read_catalog
from genre_ray.stages.arguments import AUDIO, Overwrite, table_at


def catalog(
    source: Annotated[
        str, Field(description=f"{AUDIO}; a Jamendo dump; or jamendo:TAG,TAG for its API")
    ],
    *,
    out: Annotated[str, Field(description="the table to write: .csv, .tsv or .parquet")],
    cataloguing: Cataloguing = Cataloguing(),
    overwrite: Overwrite = False,
) -> pa.Table:
    inputs = [source, cataloguing.genre_map, cataloguing.gtzan_index]
    inputs += cataloguing.split_lists or []
    target = table_at(out, "catalog", overwrite, inputs)
    tracks = read_catalog(source, cataloguing)
    check_locations(tracks)
    target.write(tables.encoded(listing.relative_to(tracks, target.uri), target.uri))
    return tracks
