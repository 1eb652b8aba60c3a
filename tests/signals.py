"""Audio files with known content."""

import av
import numpy as np


def chirp(seconds, rate):
    """Never the same twice, so a misplaced excerpt cannot match."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 + 30 * time) * time)).astype(np.float32)


def encode(
    path,
    waveform,
    rate,
    codec,
    *,
    container=None,
    options=None,
    tags=None,
    quality=None,
    **stream_options,
):
    with av.open(str(path), "w", format=container, container_options=options or {}) as file:
        file.metadata.update(tags or {})
        stream = file.add_stream(codec, rate=rate, **({"layout": "stereo"} | stream_options))
        if quality:
            stream.codec_context.options = {
                "flags": "+qscale",
                "global_quality": str(118 * quality),
            }
        frame = av.AudioFrame.from_ndarray(np.stack([waveform] * 2), format="fltp", layout="stereo")
        frame.rate, frame.pts = rate, 0
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            file.mux(packet)
    return path
