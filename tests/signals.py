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
    metadata=None,
    quality=None,
    video=None,
    **stream_options,
):
    """`waveform` is (samples,) or (2, samples). `video` names the codec of a black picture."""
    with av.open(str(path), "w", format=container, container_options=options or {}) as file:
        file.metadata.update(metadata or {})
        picture = video and file.add_stream(video, rate=25, width=32, height=32)
        stream = file.add_stream(codec, rate=rate, **({"layout": "stereo"} | stream_options))
        if quality:
            stream.codec_context.options = {
                "flags": "+qscale",
                "global_quality": str(118 * quality),
            }
        elif codec == "libmp3lame" and "bit_rate" not in stream_options:
            # LAME fails to flush a pure tone whose spare bits have filled its reservoir.
            stream.codec_context.options = {"reservoir": "0"}
        channels = np.broadcast_to(waveform, (2, waveform.shape[-1])).copy()
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout="stereo")
        frame.rate, frame.pts = rate, 0
        packets = [*stream.encode(frame), *stream.encode(None)]
        if picture:
            black = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
            packets += [*picture.encode(black), *picture.encode(None)]
        file.mux(packets)
    return path
