"""A file's packets as decoded frames, from its start or from a given time."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard

from genre_ray.corpus.containers import raise_if_out_of_memory
from genre_ray.errors import BadTrackError

# Here a seek gives the very samples of a whole decode. AAC and Opus decoders carry state, and
# other containers round their timestamps, so those are decoded from the start.
_EXACT_SEEK = {"mp3", "flac", "aiff", "au"}
# An MP3 frame borrows bits from earlier ones: up to 0.3 s of them, or 1.5 s below 32 kHz.
_RUN_UP_SECONDS = 0.5
_LOW_RATE_RUN_UP_SECONDS = 2
_LONGEST_GAP_SECONDS = 60  # a greater leap is a damaged timestamp
_MP3_LAYOUT_BITS = 0xFFFE0C00  # of a frame's header: sync, version, layer and sample rate
_MP3_MONO_BITS = 0xC0


class FrameReader:
    """Reads the first audio stream of each of a file's `containers`, once."""

    def __init__(self, containers: Iterator[InputContainer | None]) -> None:
        self._containers = containers
        self.damaged_packets = 0
        self.landed_at = 0.0  # the time of the first frame that was decoded
        first = self._next_stream()
        if first is None:
            raise BadTrackError("unreadable", "the file has no audio stream that FFmpeg reads")
        self.container, self._stream = first
        self._format = self.container.format.name
        own_seconds = float((self._stream.duration or 0) * (self._stream.time_base or 0))
        is_alone = len(self.container.streams) == 1
        self.stated_seconds = (self.container.duration or 0) / av.time_base
        if own_seconds and not is_alone:
            self.stated_seconds = own_seconds
        # An Ogg's length is that of its last link, and a video's may be that of its picture.
        self.is_length_certain = (
            self.container.duration_estimation_method == "stream"
            and self._format != "ogg"
            and (is_alone or bool(own_seconds))
        )

    def frames(self, first_second: int, last_second: float) -> Iterator[av.AudioFrame]:
        """Frames that cover these times. None, if the first time cannot be reached exactly."""
        seek_second = self._seek_second(first_second)
        elapsed = None
        for frame in self._decoded(seek_second):
            if elapsed is None:
                if seek_second:
                    self.landed_at = math.inf if frame.time is None else frame.time - self._origin()
                if self.landed_at > first_second:
                    return
                elapsed = self.landed_at
            yield frame
            elapsed += frame.samples / (frame.sample_rate or 1)
            if elapsed > last_second:
                return

    def encoding(self) -> dict[str, Any]:
        """The sample rate, codec and bit rate that the header states, or None for each."""
        context = self._stream.codec_context
        overall = self.container.bit_rate if not self.container.streams.video else None
        return {
            "sample_rate": context.sample_rate or None,
            "codec": context.codec.canonical_name,
            "bit_rate": context.bit_rate or overall or None,
        }

    def _next_stream(self) -> tuple[InputContainer, av.AudioStream] | None:
        for container in self._containers:
            audio = container.streams.audio if container else ()
            stream = next((stream for stream in audio if stream.codec_context), None)
            if container and stream:
                stream.codec_context.thread_count = 1
                for other in container.streams:
                    if other.index != stream.index:
                        other.discard = Discard.all
                return container, stream
            self.damaged_packets += 1
        return None

    def _seek_second(self, first_second: int) -> float:
        """Where decoding must start, to give the samples of a whole decode from `first_second`."""
        codec = self._stream.codec_context
        is_pcm = self._format in ("wav", "w64") and codec.name.startswith("pcm_")
        if first_second <= _LOW_RATE_RUN_UP_SECONDS or not (self._format in _EXACT_SEEK or is_pcm):
            return 0
        is_low = codec.sample_rate < 32000
        return first_second - (_LOW_RATE_RUN_UP_SECONDS if is_low else _RUN_UP_SECONDS)

    def _origin(self) -> float:
        return float((self._stream.start_time or 0) * (self._stream.time_base or 0))

    def _decoded(self, seek_second: float) -> Iterator[av.AudioFrame]:
        if self._format == "flac":
            yield from self._without_gaps(self._decoded_link(seek_second))
            return
        yield from self._decoded_link(seek_second)
        while following := self._next_stream():
            self.container, self._stream = following
            yield from self._decoded_link(0)

    def _decoded_link(self, seek_second: float) -> Iterator[av.AudioFrame]:
        frame = None
        try:
            for packet in self._packets(seek_second):
                try:
                    frames = packet.decode()
                except av.FFmpegError as error:
                    raise_if_out_of_memory(error)
                    self.damaged_packets += 1
                    # An excerpt that skips this frame counts its time, so a whole decode must too.
                    if frame and self._format == "mp3" and _mp3_header(packet) >> 21 == 0x7FF:
                        yield _silence_like(frame, frame.samples)
                    continue
                for frame in frames:
                    yield frame
        except av.FFmpegError as error:  # the rest of the container is damaged or absent
            raise_if_out_of_memory(error)
            self.damaged_packets += 1

    def _packets(self, seek_second: float) -> Iterator[av.Packet[av.AudioStream]]:
        if seek_second and self._format == "mp3":
            return self._mp3_packets_from(seek_second)
        if seek_second:
            self.container.seek(round(seek_second * av.time_base))
        return self.container.demux(self._stream)

    def _mp3_packets_from(self, seek_second: float) -> Iterator[av.Packet[av.AudioStream]]:
        """FFmpeg's own seek also reads every packet, but counts a tag or junk as a frame's time.

        Where the file has any such packet or changes its layout, as joined files do, this gives
        nothing, and only decoding from the start finds the place.
        """
        packets = self.container.demux(self._stream)
        target = round(seek_second / self._stream.time_base)
        layouts = set()
        for packet in packets:
            header = _mp3_header(packet)
            layouts.add((header & _MP3_LAYOUT_BITS, header & _MP3_MONO_BITS == _MP3_MONO_BITS))
            if len(layouts) > 1 or packet.pts is None:
                break
            if packet.pts + (packet.duration or 0) > target:
                return chain([packet], packets)
        return iter(())

    def _without_gaps(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Silence for lost FLAC frames: each frame states its own time, which a seek goes by."""
        position = None  # in samples, as FLAC's timestamps are
        for frame in frames:
            if position is None:
                position = frame.pts or 0
            gap = (frame.pts or 0) - position
            if 0 < gap < _LONGEST_GAP_SECONDS * frame.sample_rate:
                self.damaged_packets = max(1, self.damaged_packets)
                position += gap
                yield _silence_like(frame, gap)
            position += frame.samples
            yield frame


def _mp3_header(packet: av.Packet[av.AudioStream]) -> int:
    return int.from_bytes(memoryview(packet)[:4]) if packet.size else 0


def _silence_like(frame: av.AudioFrame, samples: int) -> av.AudioFrame:
    silence = av.AudioFrame(frame.format, frame.layout, samples)
    silence.sample_rate = frame.sample_rate
    for plane in silence.planes:
        plane.update(bytes(plane.buffer_size))
    return silence
