"""From a track's frames to a verdict: on its excerpts, on all of it, or step by step.

The costly half gives plain rows of numbers, which workers compute and a stopped job keeps.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from genre_ray.corpus.catalog import Row
from genre_ray.corpus.silence import is_silent
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Track
from genre_ray.inference.predictions import Moment, Prediction, Timeline
from genre_ray.inference.segments import segments_of
from genre_ray.inference.settings import Judging

if TYPE_CHECKING:
    from genre_ray.inference.model import Model


@dataclass(frozen=True)
class Judge:
    """A row holds the classes' probabilities, or NaN for silence."""

    model: "Model"
    settings: Judging
    step_seconds: float = 5

    @cached_property
    def extraction(self) -> Extraction:
        own = self.model.extraction
        if self.settings.whole:
            return Extraction(**own.shaping(), whole=True)
        if self.settings.excerpts:
            return Extraction(
                **own.shaping(), duration=own.duration, excerpts=self.settings.excerpts
            )
        return own

    def track_rows(self, track: Track) -> np.ndarray:
        """One row."""
        excerpts = np.stack(track.excerpts)
        if self.settings.whole and not self.model.extraction.whole:
            excerpts = self._covering(excerpts[0])
        return self.model.probabilities(excerpts)[None]

    def timeline_rows(self, track: Track) -> np.ndarray:
        """The whole track's row, then each step's, all behind their start and end in seconds."""
        (frames,), (waveform,), extractor = track.excerpts, track.waveforms, self.extraction.chosen
        rate, span = extractor.sample_rate, self._span
        rows = [[0, len(waveform) / rate, *self.track_rows(track)[0]]]
        known: dict[int, np.ndarray] = {}  # steps near an end share an excerpt
        for start, end in self._steps(len(waveform) / rate):
            first = round((start + end) / 2 / extractor.layout.frame_seconds - span / 2)
            first = max(0, min(first, len(frames) - span))
            if is_silent(waveform[int(start * rate) : math.ceil(end * rate)]):
                rows.append([start, end, *[np.nan] * len(self.model.classes)])
                continue
            if first not in known:
                known[first] = self.model.probabilities(frames[first:][:span])
            rows.append([start, end, *known[first]])
        return np.array(rows)

    def prediction(self, record: Row, rows: np.ndarray | None) -> Prediction:
        """From `track_rows`, or from the record alone if the track failed."""
        shares = None if rows is None else rows[0]
        return self.model.prediction(record["id"], shares, record["outcome"], record["detail"])

    def timeline(self, record: Row, rows: np.ndarray | None) -> Timeline:
        """From `timeline_rows`, likewise."""
        if rows is None:
            return Timeline([], [], self.prediction(record, None))
        name, offset, steps = record["id"], record["starts"][0], []
        for start, end, *shares in rows[1:].tolist():
            found = Prediction(name, None, {}, "silent")
            if not math.isnan(shares[0]):
                found = self.model.prediction(name, np.array(shares), "ok")
            steps.append(Moment(round(offset + start, 3), round(offset + end, 3), found))
        segments = segments_of(
            steps, self.model.classes, lambda mean: self.model.prediction(name, mean, "ok")
        )
        return Timeline(steps, segments, self.prediction(record, rows[:1, 2:]))

    @property
    def _span(self) -> int:
        """The frames in an excerpt of the length that the model learned from."""
        own = self.model.extraction
        return math.ceil(own.duration / own.chosen.layout.frame_seconds)

    def _covering(self, frames: np.ndarray) -> np.ndarray:
        """The fewest such excerpts that leave no frame out, evenly spaced."""
        span = min(self._span, len(frames))
        starts = np.linspace(0, len(frames) - span, math.ceil(len(frames) / span))
        return frames[starts.round().astype(int)[:, None] + np.arange(span)]

    def _steps(self, seconds: float) -> Iterator[tuple[float, float]]:
        for start in np.arange(0, seconds, self.step_seconds).tolist():
            yield start, min(start + self.step_seconds, seconds)
