"""One process that hears uploads. It knows nothing of HTTP or of Ray."""

import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, LifoQueue
from typing import Any

import numpy as np
import torch

from genre_ray.corpus.audio import Audio, Excerpt
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.decoder import Decoder
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Request, Track, decoded, transformed
from genre_ray.inference.judging import Judge
from genre_ray.inference.model import Model
from genre_ray.inference.rows import Rows
from genre_ray.memory import reuse_freed_arrays
from genre_ray.serving.loaded import Loaded
from genre_ray.serving.questions import Question

AT_ONCE = 4
"""Uploads. Each has a decoder of its own, so one that hangs holds up no other."""

_REFRESH_SECONDS = 2
_DECODING_SECONDS = 10  # and 1 s for every 2 MB


class _BoundedDecoder(Decoder):
    def __init__(self, longest: float) -> None:
        super().__init__(_DECODING_SECONDS)
        self._longest = longest

    def decode(self, excerpt: Excerpt, size: int, upcoming: Sequence[Excerpt] = ()) -> Audio:
        return super().decode(excerpt._replace(longest=self._longest), size // 10)


class Replica:
    def __init__(
        self, model: str, vectors: str | None, max_minutes: float, trust_remote_code: bool = False
    ) -> None:
        self._longest, self._decoders = 60 * max_minutes, LifoQueue[Decoder]()
        with self._decoder() as decoder:
            decoder.start()
        torch.set_num_threads(1)
        reuse_freed_arrays()
        self._computing = threading.Lock()  # it has one CPU, and turns take less memory
        self._loaded = Loaded(model, vectors, trust_remote_code=trust_remote_code)
        extractor = self._loaded.model.extraction.chosen  # its filters are built on first use
        seconds = min(30, self._loaded.model.extraction.duration)
        extractor.transform(np.zeros(round(seconds * extractor.sample_rate), np.float32))
        threading.Thread(target=self._keep_fresh, daemon=True).start()

    def describe(self) -> dict[str, Any]:
        model, search = self._loaded.model, self._loaded.search
        training = model.record["training"]
        return {
            "model": model.id,
            "method": training["method"],
            "label": training["label"],
            "multi_label": not model.classifier.task.is_exclusive,
            "classes": model.classes,
            "score": {k: v for k, v in (model.record["score"] or {}).items() if k != "notes"},
            "vectors": search and {"tracks": len(search.library), "model": search.model.id},
        }

    def answer(self, question: Question, content: bytes) -> Row | None:
        """None if it asks for similar tracks, and there are no vectors of a model at hand."""
        model, search = self._loaded.model, self._loaded.search
        if question.kind == "predict":
            return self._predicted(question, content, model)
        if question.kind == "embed":
            return self._embedded(question, content, model)
        if not search:
            return None
        found = self._embedded(question, content, search.model)
        vector = found.pop("embedding")
        rows = search.library.near(np.array(vector), question.top) if vector else []
        # Where the library's files lie is no business of a caller's.
        return found | {"similar": [{k: row[k] for k in row if k != "location"} for row in rows]}

    def _predicted(self, question: Question, content: bytes, model: Model) -> Row:
        judging = question.judging.for_timeline() if question.timeline else question.judging
        writer = Rows(judge := Judge(model, judging), question.top, question.threshold)
        function = judge.timeline_rows if question.timeline else judge.track_rows
        with self._heard(question.name, content, judge.extraction) as track:
            rows = function(track) if track.excerpts else None
        facts = vars(track.record) | {"location": None, "rows": rows}
        if not question.timeline:
            return writer.of_track(facts)
        steps = writer.of_timeline(facts, judge.timeline(facts, rows), by_segment=False)
        overall = writer.of_track(facts | {"rows": None if rows is None else rows[:1, 2:]})
        return overall | {"timeline": [] if rows is None else steps}

    def _embedded(self, question: Question, content: bytes, model: Model) -> Row:
        with self._heard(question.name, content, model.extraction) as (record, excerpts, _):
            vector = model.embedding(np.stack(excerpts)).tolist() if excerpts else None
        facts = {"id": record.id, "outcome": record.outcome, "detail": record.detail}
        return facts | {"embedding": vector, "model": model.id}

    @contextmanager
    def _heard(self, name: str, content: bytes, extraction: Extraction) -> Iterator[Track]:
        """The caller has the CPU meanwhile."""
        with tempfile.NamedTemporaryFile(prefix="genre-ray-") as file, self._decoder() as decoder:
            file.write(content)
            file.flush()
            request = Request(name, file.name, None, None, len(content), "")
            tracks = list(decoded([request], extraction, decoder))
        with self._computing:
            (track,) = transformed(tracks, extraction, "cpu")
            yield track

    @contextmanager
    def _decoder(self) -> Iterator[Decoder]:
        try:
            decoder = self._decoders.get_nowait()
        except Empty:
            decoder = _BoundedDecoder(self._longest)
        try:
            yield decoder
        finally:
            self._decoders.put(decoder)

    def _keep_fresh(self) -> None:
        while True:
            time.sleep(_REFRESH_SECONDS)
            self._loaded.refresh()
