"""Each command's own arguments. The fields are named as the stage's parameters are."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from genre_ray.models.settings import MethodName
from genre_ray.settings import CommaSeparated, Settings
from genre_ray.stages.settings import Search

_AUDIO = "an audio file, a folder, an s3:// prefix or a catalogue table"
Features = Annotated[str, Field(description=f"a feature set, or {_AUDIO}")]
Folder = Annotated[str, Field(description="the output folder, local or s3://")]
Unlabelled = Annotated[str | None, Field(description="audio or features to pre-train on")]
Json = Annotated[bool, Field(description="print JSON")]


class Demo(Settings):
    out: Folder = "genre-ray-demo"
    audio: str | None = Field(default=None, description="your own music, one sub-folder a genre")


class Head(Settings):
    port: int = Field(
        default=8265, ge=1, le=65535, description="where the jobs API listens, on loopback"
    )


class Catalog(Settings):
    source: str = Field(description=f"{_AUDIO}; a Jamendo dump; or jamendo:TAG,TAG for its API")
    out: str = Field(description="the table to write: .csv, .tsv or .parquet")


class Extract(Settings):
    source: str = Field(description=_AUDIO)
    out: Folder


class Pretrain(Settings):
    source: Features
    out: Folder


class _Supervised(Pretrain):
    unlabelled: Unlabelled = None


class Run(_Supervised):
    betas: Annotated[tuple[NonNegativeFloat, ...], CommaSeparated] = Field(
        default=Search.model_fields["beta"].default,
        description="values to sweep, unless --beta fixes one",
    )


class Sweep(_Supervised):
    label: str = Field(default="genre", description="the catalogue column that the probe predicts")


class _WithEncoder(_Supervised):
    encoder: str | None = Field(default=None, description="start from this encoder")


class Finetune(_WithEncoder):
    score: bool = Field(
        default=True, description="first test a trial model on a tenth of the tracks"
    )


class Evaluate(_WithEncoder):
    pretrain_in_folds: bool = Field(
        default=False, description="pre-train on each fold's training tracks"
    )
    compare: Annotated[tuple[MethodName, ...], CommaSeparated] = Field(
        default=(), description="other methods to test on the same folds"
    )


class Reproduce(Settings):
    source: str = Field(description="GTZAN, or any labelled audio")
    out: Folder
    unlabelled: Unlabelled = None
    artists: str | None = Field(
        default=None, description="audio with artists, for Kar and Ahuja's Table 2"
    )
    paper: Literal["both", "klec", "kar"] = Field(
        default="both", description="whose experiments to run"
    )
    max_epochs: int = Field(default=500, ge=1, description="cut every training short here")


class _Listening(Settings):
    model: str = Field(description="a model folder; embed takes an encoder too")
    sources: list[str] = Field(description=f"each {_AUDIO}")


class Embed(_Listening):
    out: str = Field(description="the table to write: .parquet, .jsonl, .csv or .tsv")


class Predict(_Listening):
    out: str | None = Field(
        default=None, description="write a .csv, .tsv, .jsonl or .parquet table"
    )
    as_json: Json = Field(default=False, alias="json")
    top: int = Field(default=3, ge=1, description="how many of the likeliest classes to give")
    threshold: float = Field(
        default=0, ge=0, le=1, description="say 'unsure' below this probability"
    )
    timeline: bool = Field(default=False, description="label one whole song over time")
    plot: str | None = Field(default=None, description="draw the timeline into this .png")


class Inspect(Settings):
    path: str = Field(description="a feature set, an encoder, a model, a result or an audio file")
    as_json: Json = Field(default=False, alias="json")
    verify: bool = Field(
        default=False, description="read every shard and check it against its hash"
    )
    plot: str | None = Field(
        default=None, description="draw an audio file's scattering into this .png"
    )
