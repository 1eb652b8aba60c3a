"""Audio files and frames with known content."""

import threading
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np

from genre_ray.models.frames import TrackFrames
from genre_ray.models.team import Team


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


def clustered_tracks(count=70, width=24, classes=3, seed=0, *, labels=None, spread=1.0):
    """Tracks of uneven length whose frames lie around their class's centre, in a few dimensions."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes if labels is None else labels
    mixing = random.normal(size=(6, width))
    centers = spread * random.normal(size=(labels.max() + 1, 6))
    arrays = [
        (centers[label] + random.normal(size=(random.integers(5, 30), 6))) @ mixing + 3
        for label in labels
    ]
    noisy = [(array + 0.1 * random.normal(size=array.shape)).astype(np.float32) for array in arrays]
    return TrackFrames.of_arrays(noisy).labelled(labels)


def on_team(size, work):
    """Each member's result of `work`, on threads that all-reduce through memory."""
    barrier, offered = threading.Barrier(size, timeout=60), [None] * size

    def member(rank):
        def reduce(tensor):
            offered[rank] = tensor.clone()
            barrier.wait()
            tensor.copy_(sum(offered))
            barrier.wait()

        return work(Team(rank, size, reduce if size > 1 else None))

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(member, range(size)))
