"""Settings for cataloguing and for cutting excerpts."""

from typing import Annotated, Literal

from pydantic import Field

from genre_ray.settings import CommaSeparated, Settings


class Cataloguing(Settings):
    """Cataloguing"""

    tags: bool = Field(
        default=False, description="read artist, album and title from the files' tags"
    )
    genre_from_tags: bool = Field(
        default=False, description="label by the genre tag, not by folder"
    )
    label_level: int | None = Field(
        default=None,
        ge=0,
        description="which folder below the source is the label: 1 is the top one, 0 is none",
    )
    genre_map: str | None = Field(
        default=None,
        description="'gtzan', or a table with columns tag and genre, to turn tags into labels",
    )
    select: Literal["all", "paper"] = Field(
        default="all", description="'paper' picks GTZAN's ten genres as Kleć and Koržinek did"
    )
    quota: int = Field(default=1000, ge=1, description="tracks a genre for --select paper")
    seed: int = Field(default=0, ge=0, description="seed of every random choice")
    audio_root: str | None = Field(
        default=None, description="where a listing's audio lies, if not beside the listing"
    )
    gtzan_index: str | None = Field(
        default=None, description="Sturm's index.txt, for artists and titles"
    )
    split_lists: Annotated[tuple[str, str, str], CommaSeparated] | None = Field(
        default=None, description="files that list the training, validation and test tracks"
    )
    fetch: str | None = Field(
        default=None, description="download the tracks' URLs into this folder"
    )
    requests_per_second: float = Field(
        default=1, gt=0, le=100, description="the pace of downloads and API calls"
    )
    limit: int | None = Field(
        default=None, ge=1, description="keep only the listing's first tracks"
    )
    jamendo_url: str = Field(
        default="https://api.jamendo.com/v3.0", description="root of Jamendo's API"
    )
