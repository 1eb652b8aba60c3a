"""Settings for cataloguing and for cutting excerpts."""

from typing import Annotated, Literal

from pydantic import Field

from genre_ray.settings import CommaSeparated, Settings


class Cataloguing(Settings):
    """Cataloguing"""

    tags: bool = Field(False, description="read artist, album and title from the files' tags")
    genre_from_tags: bool = Field(False, description="label by the genre tag, not by folder")
    genre_map: str | None = Field(
        None, description="'gtzan', or a table with columns tag and genre, to turn tags into labels"
    )
    select: Literal["all", "paper"] = Field(
        "all", description="'paper' picks GTZAN's ten genres as Kleć and Koržinek did"
    )
    quota: int = Field(1000, ge=1, description="tracks a genre for --select paper")
    seed: int = Field(0, ge=0, description="seed of every random choice")
    audio_root: str | None = Field(
        None, description="where a listing's audio lies, if not beside the listing"
    )
    gtzan_index: str | None = Field(None, description="Sturm's index.txt, for artists and titles")
    split_lists: Annotated[tuple[str, str, str], CommaSeparated] | None = Field(
        None, description="files that list the training, validation and test tracks"
    )
    fetch: str | None = Field(None, description="download the tracks' URLs into this folder")
    requests_per_second: float = Field(
        1, gt=0, le=100, description="the pace of downloads and API calls"
    )
    limit: int | None = Field(None, ge=1, description="keep only the listing's first tracks")
    jamendo_url: str = Field("https://api.jamendo.com/v3.0", description="root of Jamendo's API")
