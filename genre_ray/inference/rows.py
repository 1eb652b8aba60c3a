"""Predictions as the rows of a table: what `predict` writes and the service answers."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from genre_ray.corpus.catalog import Row
from genre_ray.inference.judging import Judge
from genre_ray.inference.predictions import Prediction, Timeline


@dataclass(frozen=True)
class Rows:
    """A track is its id, location, outcome, detail, starts, and the judge's "rows" or None."""

    judge: Judge
    top: int = 3
    threshold: float = 0

    def of_track(self, track: Row) -> Row:
        return _named(track) | self._row(self.judge.prediction(track, track["rows"]))

    def of_timeline(self, track: Row, timeline: Timeline, *, by_segment: bool) -> list[Row]:
        """One row a step or a segment. A track that could not be used has one, with the cause."""

        def answer(prefix: str, prediction: Prediction) -> Row:
            name, value = next(iter(self._row(prediction).items()))
            return {f"{prefix}_{name}": value}

        def row(
            start: float | None, end: float | None, found: Prediction, number: int | None
        ) -> Row:
            segment = timeline.segments[number - 1].prediction if number else found
            found = found._replace(detail=found.detail or track["detail"])
            own = _named(track) | {"start": start, "end": end} | self._row(found)
            return own | {"segment": number} | answer("segment", segment) | overall

        overall = answer("overall", timeline.overall)
        starts = [segment.start for segment in timeline.segments]
        moments = timeline.segments if by_segment else timeline
        rows = [row(*moment, bisect_right(starts, moment.start)) for moment in moments]
        return rows or [row(None, None, timeline.overall, None)]

    def _row(self, found: Prediction) -> Row:
        model = self.judge.model
        scores = self._ranked(found) if model.classifier.task.is_exclusive else self._tagged(found)
        screened = {"musicality": found.musicality} if self.judge.screen else {}
        facts = {"outcome": found.outcome, "detail": found.detail, "model": model.id}
        return scores | screened | facts

    def _ranked(self, prediction: Prediction) -> Row:
        classes = self.judge.model.classes
        top = min(self.top, len(classes))
        best: Sequence[tuple[str | None, float | None]] = [*prediction.probabilities.items()][:top]
        row: Row = {"label": prediction.label}
        if prediction.outcome == "ok" and max(prediction.probabilities.values()) < self.threshold:
            row["label"] = "unsure"
            while row["label"] in map(str.casefold, classes):
                row["label"] = f"({row['label']})"
        for rank, (name, share) in enumerate(best or [(None, None)] * top, start=1):
            row |= {f"label_{rank}": name, f"probability_{rank}": share}
        return row

    def _tagged(self, prediction: Prediction) -> Row:
        shares, tags = prediction.probabilities, prediction.label
        if self.threshold and prediction.outcome == "ok":
            tags = [name for name, share in shares.items() if share > self.threshold]
        return {"tags": tags} | {column: shares.get(name) for name, column in self._columns.items()}

    @cached_property
    def _columns(self) -> dict[str, str]:
        return {name: f"p_{name}" for name in self.judge.model.classes}


def _named(track: Row) -> Row:
    return {"id": track["id"], "location": track["location"]}
