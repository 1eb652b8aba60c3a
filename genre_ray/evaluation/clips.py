"""A few seconds of the tracks that a report names, small enough to be part of its page."""

import base64
import io
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.errors import BadTrackError, GenreRayError

MOST_CLIPS = 80
_SECONDS, _BIT_RATE = 8, 32_000


def clips_of(ids: Iterable[str], tracks: pa.Table) -> dict[str, str]:
    """A data URI for each of the first ids whose audio is at hand. `tracks` is an index."""
    wanted = pa.array(list(dict.fromkeys(ids))[:MOST_CLIPS], pa.string())
    columns = tracks.select(["id", "location", "starts", "duration", "source_size"])
    rows = columns.filter(pc.is_in(tracks["id"], wanted)).to_pylist()
    found: dict[str, str] = {}
    with suppress(GenreRayError, OSError):  # a feature set need not have its audio
        files = storage.describe(row["location"] for row in rows)
        sizes = {uri: file.size for uri, file in files.items()}
        if rows := [row for row in rows if sizes.get(row["location"], -1) == row["source_size"]]:
            found.update(_decoded(rows))
    return found


def _decoded(rows: list[dict]) -> Iterable[tuple[str, str]]:
    from genre_ray.corpus.audio import Excerpt
    from genre_ray.corpus.decoder import LOOK_AHEAD, idle_decoder

    excerpts = [
        Excerpt(row["location"], row["starts"][0], min(_SECONDS, row["duration"] or _SECONDS))
        for row in rows
    ]
    with idle_decoder() as decoder:
        for number, row in enumerate(rows):
            upcoming = excerpts[number + 1 : number + 1 + LOOK_AHEAD]
            with suppress(BadTrackError):
                audio = decoder.decode(excerpts[number], row["source_size"], upcoming)
                text = base64.b64encode(_as_mp3(audio.waveform)).decode()
                yield row["id"], f"data:audio/mpeg;base64,{text}"


def _as_mp3(waveform: np.ndarray) -> bytes:
    import av

    frame = av.AudioFrame.from_ndarray(waveform.clip(-1, 1)[None], "fltp", "mono")
    frame.sample_rate, file = SAMPLE_RATE, io.BytesIO()
    with av.open(file, "w", "mp3") as container:
        quick = {"compression_level": "9", "b": str(_BIT_RATE)}
        stream = container.add_stream("mp3", SAMPLE_RATE, quick, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()
