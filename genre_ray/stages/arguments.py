"""Arguments that stages share. The command line offers each parameter that has a description."""

from typing import Annotated

from pydantic import Field

from genre_ray.storage import Uri

AUDIO = "an audio file, a folder, an s3:// prefix or a catalogue table"

Source = Annotated[Uri, Field(description=f"a feature set, or {AUDIO}")]
Folder = Annotated[Uri, Field(description="the output folder, local or s3://")]
Unlabelled = Annotated[Uri | None, Field(description="audio or features to pre-train on")]
EncoderFolder = Annotated[Uri | None, Field(description="start from this encoder")]
