"""The demo: `run`, with short pre-training, on music that is generated on the spot."""

import io
from itertools import product
from typing import Annotated, Any

import pyarrow as pa
import soundfile
from pydantic import Field

from genre_ray import progress, storage
from genre_ray.corpus import SAMPLE_RATE, tables
from genre_ray.encoders.objectives import Pretraining
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.stages.arguments import Folder
from genre_ray.storage import outputs
from genre_ray.workflows.run import run
from genre_ray.workflows.synthetic import STYLES, compose

GENERATED = "This music is generated, not recorded: its accuracy says nothing about real music."


def demo(
    *,
    out: Folder = "genre-ray-demo",
    audio: Annotated[
        storage.Uri | None, Field(description="your own music, one sub-folder a genre")
    ] = None,
) -> dict[str, Any]:
    """Leave the result of `run` in `out`/run. With `audio`, that folder takes the music's place.

    Each demo replaces the last.
    """
    root = cluster.check_durable(out)
    outputs.claim(root, "demo")
    result = storage.join(root, "run")
    if audio:
        return run(audio, out=result, overwrite=True)
    progress.say(GENERATED)
    return run(
        write_music(storage.join(root, "music"), artists=range(5), pieces=4),
        out=result,
        overwrite=True,
        unlabelled=write_music(storage.join(root, "unlabelled"), artists=range(5, 10), pieces=2),
        notes=[GENERATED],
        splitting=Splitting(folds=5),
        pretraining=Pretraining(passes=10),
    )


def write_music(folder: str, *, artists: range, pieces: int, seconds: float = 10) -> str:
    """Write whichever pieces `folder` lacks, and return the URI of their catalogue."""
    rows = []
    for style, artist, piece in product(STYLES, artists, range(pieces)):
        path = f"{style}/{artist}-{piece}.flac"
        rows.append({"path": path, "genre": style, "artist": f"{style} {artist}"})
        if not storage.is_file(storage.join(folder, path)):
            content = io.BytesIO()
            waveform = compose(style, artist=artist, piece=piece, seconds=seconds)
            soundfile.write(content, waveform, SAMPLE_RATE, format="FLAC")
            storage.write(storage.join(folder, path), content.getvalue())
    table = storage.join(folder, "tracks.csv")
    tables.write_table(pa.Table.from_pylist(rows), table)
    return table
