"""The predict and embed stages: a few tracks in this process, a catalogue on Ray Data."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from genre_ray import progress, storage
from genre_ray.corpus import tables
from genre_ray.corpus.catalog import Row
from genre_ray.corpus.sources import read_catalogs
from genre_ray.errors import GenreRayError
from genre_ray.features import feature_set
from genre_ray.features.plan import Plan
from genre_ray.features.settings import Extraction
from genre_ray.features.tracks import Track, TrackRecord
from genre_ray.models import saved, saved_encoder
from genre_ray.models.frames import TrackFrames
from genre_ray.models.model import FORMAT, Prediction, load_model, model_folder, tracks_of
from genre_ray.settings import fingerprint
from genre_ray.stages import cluster
from genre_ray.stages.extraction import report_failures
from genre_ray.stages.mapping import IN_PROCESS_TRACKS, ShardJob, carry_out
from genre_ray.stages.settings import Resources

UNSURE = "unsure"

Sources = Sequence[storage.Uri] | storage.Uri


@cluster.ray_scope()
def predict(
    model: storage.Uri,
    sources: Sources,
    *,
    out: storage.Uri | None = None,
    top: int = 3,
    threshold: float = 0,
    resources: Resources = Resources(),
) -> pa.Table:
    """One row a track: its label, or "unsure" below `threshold`, and the `top` likeliest."""
    reader = _Reader.of(model, embeds=False)
    classes = saved.describe(FORMAT, reader.uri)["classes"]
    with _vectors(reader, sources, out, resources) as results:
        rows = [
            {"id": receipt.id, "location": location}
            | ranked(Prediction.of(receipt, classes, vector), min(top, len(classes)), threshold)
            for location, receipt, vector in results
        ]
        return _deliver(pa.Table.from_pylist(rows), out)


@cluster.ray_scope()
def embed(
    model: storage.Uri,
    sources: Sources,
    *,
    out: storage.Uri | None = None,
    resources: Resources = Resources(),
) -> pa.Table:
    """One vector a track, from an encoder or a model, in the column `embedding`."""
    with _vectors(_Reader.of(model, embeds=True), sources, out, resources) as found:
        locations, receipts, vectors = zip(*found, strict=True)
        columns = {
            "id": [receipt.id for receipt in receipts],
            "location": locations,
            "outcome": [receipt.outcome for receipt in receipts],
            "detail": pa.array([receipt.detail for receipt in receipts], pa.string()),
            "embedding": pa.array(vectors, pa.list_(pa.float32())),
        }
        return _deliver(pa.table(columns), out)


def ranked(prediction: Prediction, top: int, threshold: float) -> Row:
    best: Sequence[tuple[str | None, float | None]] = [*prediction.probabilities.items()][:top]
    best = best or [(None, None)] * top
    label, probability = best[0]
    row: Row = {"label": UNSURE if probability and probability < threshold else label}
    for rank, (name, share) in enumerate(best, start=1):
        row |= {f"label_{rank}": name, f"probability_{rank}": share}
    return row | {"outcome": prediction.outcome, "detail": prediction.detail}


@dataclass(frozen=True)
class _Reader:
    """Turns a track's frames into one vector. It is sent to workers, which load the model once."""

    uri: str
    is_encoder: bool
    embeds: bool
    weights: str  # tells a retrained model from the one that a worker or a cache still holds
    extraction: Extraction

    @classmethod
    def of(cls, model: storage.Uri, *, embeds: bool) -> "_Reader":
        uri = model_folder(model)
        is_encoder = saved_encoder.FORMAT.is_at(uri)
        if is_encoder and not embeds:
            raise GenreRayError(f"{uri} is an encoder, which knows no labels: finetune it first")
        found = saved.describe(saved_encoder.FORMAT if is_encoder else FORMAT, uri)
        return cls(uri, is_encoder, embeds, found["weights"], Extraction(**found["extraction"]))

    def __call__(self, track: Track) -> Track:
        if not track.excerpts:
            return track
        track.record.frames = 1
        vector = _function_of(self)(np.concatenate(track.excerpts))
        return Track(track.record, [vector[None].astype(np.float32)])


@lru_cache(maxsize=1)
def _function_of(reader: _Reader) -> Callable[[np.ndarray], np.ndarray]:
    if reader.is_encoder:
        return saved_encoder.SavedEncoder.load(reader.uri).encoder.embed
    model = load_model(reader.uri)
    return model.classifier.embed if reader.embeds else model.probabilities


Result = tuple[str, TrackRecord, np.ndarray | None]


@contextmanager
def _vectors(
    reader: _Reader, sources: Sources, out: storage.Uri | None, resources: Resources
) -> Iterator[list[Result]]:
    """Each track's location, receipt and vector. Work in progress is kept until the block ends."""
    target = out and cluster.check_durable(out)
    if target:
        tables.check_writable(target)
    names = [sources] if isinstance(sources, str | os.PathLike) else sources
    for uri in map(storage.absolute, names):
        if uri == target:
            raise GenreRayError(f"{out} is an input as well: writing it would destroy it")
        if feature_set.FORMAT.is_at(uri):
            raise GenreRayError(f"{uri} is a feature set: give the audio, or its catalogue")
    catalog = read_catalogs(names)
    if len(catalog) <= IN_PROCESS_TRACKS:
        yield list(_in_process(reader, catalog))
        return
    # Vectors are stored as a feature set of one frame a track, and so resume as extraction does.
    scratch = cluster.check_durable(
        resources.cache or (f"{target}.work" if target else tempfile.mkdtemp())
    )
    root = storage.join(scratch, "vectors-" + fingerprint(reader.weights, reader.embeds))
    yield list(_on_ray(reader, catalog, root, resources))
    if not resources.cache:
        storage.delete_folder(root)


def _in_process(reader: _Reader, catalog: pa.Table) -> Iterator[Result]:
    tracks = map(reader, tracks_of(catalog, reader.extraction))
    for done, (location, track) in enumerate(
        zip(catalog["location"].to_pylist(), tracks, strict=True), 1
    ):
        if len(catalog) > 20:
            progress.advance("Listening", done, len(catalog))
        yield location, track.record, track.excerpts[0][0] if track.excerpts else None


def _on_ray(
    reader: _Reader, catalog: pa.Table, root: str, resources: Resources
) -> Iterator[Result]:
    feature_set.begin(root, reader.extraction)
    plan = Plan(root, catalog)
    if plan.pending:
        cluster.check_shared(
            (saved_encoder.FORMAT if reader.is_encoder else FORMAT).uri(reader.uri)
        )
    carry_out(plan, ShardJob(root, reader.extraction, reader), resources, "Listening")
    found = plan.publish()
    vectors = iter(
        TrackFrames.of_set(found).mapped(lambda rows: rows[0]) if len(found.tracks) else []
    )
    for row in found.index.select(["id", "location", "outcome", "detail"]).to_pylist():
        receipt = TrackRecord("", row["id"], row["outcome"], row["detail"])
        yield row["location"], receipt, next(vectors) if row["outcome"] == "ok" else None


def _deliver(table: pa.Table, out: storage.Uri | None) -> pa.Table:
    failures = [
        row
        for row in table.select(["id", "outcome", "detail"]).to_pylist()
        if row["outcome"] != "ok"
    ]
    if out:
        tables.write_table(table, storage.absolute(out))
        progress.say(f"Wrote {len(table):,} tracks to {out}, {len(failures):,} of them failed")
        report_failures(failures)
    return table
