"""From a track's frames to a verdict: on its excerpts, on all of it, or step by step.

The costly half gives plain rows of numbers, which workers compute and a stopped job keeps.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from genre_ray.corpus.catalog import Row
from genre_ray.corpus.silence import is_silent
from genre_ray.features.musicality import KINDS, WEIGHTS, sound_kinds, spectra_of
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Track
from genre_ray.inference.predictions import NOT_MUSIC, Moment, Prediction, Timeline
from genre_ray.inference.screening import Screen, around, block_at, in_words, kinds_over_time
from genre_ray.inference.segments import segments_of
from genre_ray.inference.settings import Judging

if TYPE_CHECKING:
    from genre_ray.inference.model import Model

_UNKNOWN = np.full(len(KINDS), np.nan)


class _Hearing(NamedTuple):
    """What the screen makes of a track."""

    kinds: np.ndarray = _UNKNOWN
    over_time: np.ndarray | None = None  # (blocks, kinds), for a whole track

    def at(self, seconds: np.ndarray | float) -> np.ndarray:
        if self.over_time is None:
            return _UNKNOWN
        return self.over_time[block_at(seconds).clip(max=len(self.over_time) - 1)]


@dataclass(frozen=True)
class Judge:
    """A row holds the probabilities of `KINDS` and then the classes', with NaN for unknown ones."""

    model: Model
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

    @cached_property
    def screen(self) -> Screen | None:
        """None for a model whose training tracks were not screened: they may not be music."""
        own_sounds = self.model.record.get("own_sounds")
        return None if own_sounds is None or self.settings.assume_music else Screen(own_sounds)

    def identity(self) -> list[object]:
        """What rows depend on, besides the frames."""
        return [self.model.record["weights"], self.settings.identity(), WEIGHTS.read_text()]

    def track_rows(self, track: Track) -> np.ndarray:
        """One row. The track needs no waveforms if it comes from a feature set."""
        return self._overall(track, self._hear(track))[None]

    def timeline_rows(self, track: Track) -> np.ndarray:
        """The whole track's row, then each step's, all behind their start and end in seconds."""
        (frames,), (waveform,), hearing = track.excerpts, track.waveforms, self._hear(track)
        rate, kept = self.extraction.chosen.sample_rate, self._kept(frames, hearing)
        seconds = len(waveform) / rate
        rows = [[0, seconds, *self._overall(track, hearing)]]
        known: dict[bytes, np.ndarray] = {}  # steps near an end share an excerpt
        for start in np.arange(0, seconds, self.step_seconds).tolist():
            end = min(start + self.step_seconds, seconds)
            kinds = hearing.at((start + end) / 2)
            is_quiet = self.screen and np.isnan(kinds[0])
            if is_quiet or is_silent(waveform[int(start * rate) : math.ceil(end * rate)]):
                rows.append([start, end, *np.full(len(rows[0]) - 2, np.nan)])
                continue
            among = kept if self._may_pass(kinds) else np.arange(len(frames))
            excerpt = around((start + end) / 2 / self._frame_seconds, among, self._span)
            if excerpt.tobytes() not in known:
                known[excerpt.tobytes()] = self.model.probabilities(frames[excerpt])
            rows.append([start, end, *kinds, *known[excerpt.tobytes()]])
        return np.array(rows)

    def prediction(self, record: Row, rows: np.ndarray | None) -> Prediction:
        """From `track_rows`, or from the record alone if the track failed."""
        if rows is None:
            return Prediction(record["id"], None, {}, record["outcome"], record["detail"])
        return self._verdict(record["id"], rows[0], record["detail"])

    def timeline(self, record: Row, rows: np.ndarray | None) -> Timeline:
        """From `timeline_rows`, likewise."""
        if rows is None:
            return Timeline([], [], self.prediction(record, None))
        name, offset = record["id"], record["starts"][0]
        steps = [
            Moment(round(offset + start, 3), round(offset + end, 3), self._verdict(name, row[2:]))
            for (start, end), row in zip(rows[1:, :2].tolist(), rows[1:], strict=True)
        ]
        segments = segments_of(
            steps, self.model.classes, lambda mean: self.model.prediction(name, mean, "ok")
        )
        return Timeline(steps, segments, self.prediction(record, rows[:1, 2:]))

    def _verdict(self, name: str, row: np.ndarray, detail: str | None = None) -> Prediction:
        kinds, shares = np.split(row, [len(KINDS)])
        if np.isnan(shares[0]):
            return Prediction(name, None, {}, "silent")
        found = self.model.prediction(name, shares, "ok", detail)
        if not self.screen or np.isnan(kinds[0]):
            return found
        found = found._replace(musicality=float(kinds[0]))
        if self.screen.passes(kinds, np.atleast_1d(found.label or [])):
            return found
        detail = "; ".join(filter(None, [in_words(kinds), detail]))
        return found._replace(label=None, outcome=NOT_MUSIC, detail=detail)

    def _hear(self, track: Track) -> _Hearing:
        if not self.screen:
            return _Hearing()
        if not (heard := spectra_of(track, self.extraction.chosen)):
            return _Hearing(np.array(track.record.sound_kinds or _UNKNOWN))
        over_time = kinds_over_time(heard[0]) if self.settings.whole else None
        return _Hearing(sound_kinds(heard), over_time)

    def _overall(self, track: Track, hearing: _Hearing) -> np.ndarray:
        excerpts = np.stack(track.excerpts)
        if self.settings.whole and not self.model.extraction.whole:
            # The fewest evenly spaced excerpts that leave no frame out.
            kept = self._kept(excerpts[0], hearing)
            span = min(self._span, len(kept))
            starts = np.linspace(0, len(kept) - span, math.ceil(len(kept) / span))
            excerpts = excerpts[0][kept[starts.round().astype(int)[:, None] + np.arange(span)]]
        return np.concatenate([hearing.kinds, self.model.probabilities(excerpts)])

    def _kept(self, frames: np.ndarray, hearing: _Hearing) -> np.ndarray:
        """The numbers of the frames that have a say in a label: not silence, speech or noise."""
        numbers = np.arange(len(frames))
        is_kept = self._may_pass(hearing.at(numbers * self._frame_seconds))
        return numbers[is_kept] if is_kept.any() else numbers

    def _may_pass(self, kinds: np.ndarray) -> np.ndarray:
        return self.screen.passes(kinds, self.screen.own_sounds) if self.screen else np.array(False)

    @cached_property
    def _frame_seconds(self) -> float:
        return self.extraction.chosen.layout.frame_seconds

    @cached_property
    def _span(self) -> int:
        """The frames in an excerpt of the length that the model learned from."""
        return math.ceil(self.model.extraction.duration / self._frame_seconds)
