"""Arguments that stages share. The command line offers each parameter that has a description."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from genre_ray.corpus import tables
from genre_ray.execution import cluster
from genre_ray.storage import Uri
from genre_ray.storage.outputs import OutputFile

AUDIO = "an audio file, a folder, an s3:// prefix or a catalogue table"

Source = Annotated[Uri, Field(description=f"a feature set, or {AUDIO}")]
Folder = Annotated[Uri, Field(description="the output folder, local or s3://")]
Unlabelled = Annotated[Uri | None, Field(description="audio or features to pre-train on")]
EncoderFolder = Annotated[Uri | None, Field(description="start from this encoder")]
Table = Annotated[Uri | None, Field(description="write a .csv, .tsv, .jsonl or .parquet table")]
Overwrite = Annotated[bool, Field(description="replace an output that would otherwise be refused")]


def table_at(out: Uri, job: str, overwrite: bool, inputs: Sequence[Uri | None]) -> OutputFile:
    tables.check_writable(uri := cluster.check_durable(out))
    return OutputFile(uri, job, overwrite, inputs)
