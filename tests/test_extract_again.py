"""Running `extract` on an output that exists: what is kept, what is mended, what is refused."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import genre_ray
from genre_ray import Extraction, GenreRayError, storage
from genre_ray.features import shards
from genre_ray.features.feature_set import FeatureSet
from genre_ray.workflows.demo import write_music
from tests.signals import chirp

RATE = 22050
SMALL = Extraction(q=(2, 2), window=2048)
GENRES = ["folk", "jazz", "pop", "rock"]


def write_song(path, seed, seconds=0.5):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE)), RATE)
    os.utime(path, (1e9, 1e9))  # as after unpacking, size and time do not tell them apart


@pytest.fixture
def audio(tmp_path):
    for number in range(16):
        write_song(tmp_path / "audio" / GENRES[number // 4] / f"{number % 4}.wav", number)
    return tmp_path / "audio"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def extract(out, said):
    """Gives the feature set, and how many tracks were read for it."""

    def run(source, extraction=SMALL, **options):
        found = genre_ray.extract(source, out=out, extraction=extraction, **options)
        return found, int(re.findall(r"\((\d+) read in this run", "".join(said))[-1])

    return run


def table_of(paths, table):
    table.write_text("\n".join(["path", *(os.path.relpath(p, table.parent) for p in paths)]))
    return table


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_frames_are_right(out):
    """Read by the manual's recipe."""
    index = pd.read_parquet(out / "index.parquet")
    frames = pd.read_parquet(out / "shards").merge(index, on=["id", "shard"])
    assert len(frames) == index["frames"].sum() > 0
    scattering = genre_ray.Scattering(q=SMALL.q, window=SMALL.window)
    for location, rows in frames.groupby("location"):
        expected = scattering(genre_ray.load_audio(location))
        np.testing.assert_allclose(np.stack(rows["features"]), expected, atol=0.01)


@pytest.mark.parametrize("listed", [True, False], ids=["table", "folder"])
@pytest.mark.parametrize("away", ["rock", "*/[012].wav", "*/[01].wav"])
def test_an_index_outlasts_its_audio(extract, audio, out, tmp_path, listed, away):
    source = table_of(audio.rglob("*.wav"), tmp_path / "t.csv") if listed else audio
    extract(source)
    before = contents(out)
    for path in [*audio.glob(away)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(GenreRayError, match=r"of the 16 tracks .* is away .*--overwrite"):
        extract(source)
    assert contents(out) == before
    found, read = extract(source, overwrite=True)
    assert (len(found.tracks), read) == (len([*audio.rglob("*.wav")]), 0)
    assert extract(source)[0].index == found.index


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("fate", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_an_index_is_never_replaced_by_one_without_tracks(extract, audio, out, fate, overwrite):
    table = table_of(audio.rglob("*.wav"), audio / "t.csv")
    extract(table)
    before = contents(out)
    for path in [*audio.rglob("*.wav")]:
        fate(path)
    with pytest.raises(GenreRayError, match="16 of the 16"):
        extract(table, overwrite=overwrite)
    assert contents(out) == before


def test_deleting_a_few_files_or_listing_fewer_is_allowed(extract, audio):
    extract(audio)
    for name in ("folk/0.wav", "folk/1.wav", "pop/2.wav"):
        (audio / name).unlink()
    assert len(extract(audio)[0].tracks) == 13
    shutil.rmtree(audio / "rock")
    assert len(extract(table_of(audio.glob("jazz/*"), audio / "t.csv"))[0].tracks) == 4


def test_frames_outlast_a_subset(extract, audio):
    whole, _ = extract(audio)
    assert extract(table_of(audio.glob("*/0.wav"), audio / "t.csv"))[1] == 0
    again, read = extract(audio)
    assert (again.index, read) == (whole.index, 0)


def test_frames_follow_a_moved_folder(extract, audio, out):
    first, _ = extract(audio)
    stored = contents(out / "shards")
    for name in ("moved", "moved again"):
        audio = audio.rename(audio.with_name(name))
        assert extract(table_of(audio.glob("*/0.wav"), audio / "t.csv"))[1] == 0
        found, read = extract(audio)
        assert (read, found.fingerprint) == (0, first.fingerprint)
    assert contents(out / "shards") == stored
    assert_frames_are_right(out)


def test_frames_follow_tracks_whose_ids_change(extract, audio, out):
    extract(audio)
    found, read = extract(audio.rename(audio.with_name("moved")) / "rock", overwrite=True)
    assert (found.tracks["id"].to_pylist(), read) == ([f"{n}.wav" for n in range(4)], 0)
    assert_frames_are_right(out)


def test_other_audio_of_the_same_names_sizes_and_times_is_computed(extract, audio, out):
    first, _ = extract(audio)
    audio = audio.rename(audio.with_name("other"))
    for seed, path in enumerate(audio.rglob("*.wav"), start=100):
        write_song(path, seed)
    found, read = extract(audio)
    assert read == 16 and found.fingerprint != first.fingerprint
    assert_frames_are_right(out)


def test_other_settings_replace_a_set_only_if_asked_and_once_finished(audio, tmp_path, place):
    out = f"{place}/out"
    old = genre_ray.extract(audio, out=out, extraction=Extraction(q=(3, 2), window=2048))
    with pytest.raises(GenreRayError, match="--q"):
        genre_ray.extract(audio, out=out, extraction=SMALL)
    (tmp_path / "bad.mp3").write_text("not audio")
    with pytest.raises(GenreRayError, match="no track"):
        genre_ray.extract(tmp_path / "bad.mp3", out=out, extraction=SMALL, overwrite=True)
    assert FeatureSet.open(out) == old

    new = genre_ray.extract(audio, out=out, extraction=SMALL, overwrite=True)
    assert FeatureSet.open(out) == new and new.settings == SMALL
    (shard,) = storage.walk(f"{out}/shards")
    assert shards.read_frames(shard.uri).shape == (16 * 11, SMALL.chosen.layout.width)


def test_tracks_that_all_fail_leave_the_shards_one_table(extract, audio, out):
    extract(audio)
    (audio / "rock" / "bad.mp3").write_text("not audio")
    assert [extract(audio)[1] for _ in range(2)] == [1, 0]
    assert_frames_are_right(out)


def as_version_1(out, changes):
    """Rewrite a feature set as 0.2.0 stored it, with `changes` to the records of some ids."""
    rows = pq.read_table(out / "index.parquet").drop_columns(
        ["decoder_revision", "file_properties", "sound_kinds"]
    )
    changed = [row | changes.get(row["id"], {}) for row in rows.to_pylist()]
    names = ["key", "id", "outcome", "detail", "audio_hash", "starts", "frames", "row", "shard"]
    for path in [*(out / "shards").iterdir()]:
        records = [
            {name: row[name] for name in names} | {"file_tags": {}, "shard": "shards/old.parquet"}
            for row in changed
        ]
        table = pq.read_table(path)
        table = table.set_column(4, "shard", pa.repeat("shards/old.parquet", len(table)))
        footer = table.schema.metadata | {b"receipts": json.dumps(records)}
        pq.write_table(table.replace_schema_metadata(footer), out / "shards/old.parquet")
        path.unlink()
    changed = [row | {"shard": "shards/old.parquet"} for row in changed]
    pq.write_table(pa.Table.from_pylist(changed, rows.schema), out / "index.parquet")
    failure = records[0] | {"key": "0", "outcome": "unreadable", "frames": 0}
    narrow = pa.table({"features": pa.array([], pa.list_(pa.float32(), 1))})
    narrow = narrow.replace_schema_metadata({"receipts": json.dumps([failure])})
    pq.write_table(narrow, out / "shards/failures.parquet")
    manifest = json.loads((out / "feature-set.json").read_text())
    (out / "feature-set.json").write_text(json.dumps(manifest | {"version": 1}))


@pytest.mark.parametrize("has_index", [True, False])
def test_a_version_1_set_is_mended_and_keeps_its_good_frames(extract, audio, out, has_index):
    # In bands that a pure chirp leaves empty, order 2 is rounding, which varies with the threads.
    hiss = 0.03 * np.random.default_rng(0).standard_normal(RATE)
    soundfile.write(audio / "plain.ogg", chirp(1, RATE) + hiss, RATE)
    (audio / "chained").write_bytes(2 * (audio / "plain.ogg").read_bytes())
    names = ["pop/0.wav", "pop/1.wav", "pop/2.wav", "plain.ogg", "chained"]
    rows = [*(f"{name}," for name in names), "rock/0.wav,90000", "rock/1.wav,0"]
    (audio / "t.csv").write_text("\n".join(["path,offset", *rows]))
    fresh, _ = extract(audio / "t.csv")
    garbled = {"outcome": "ok", "detail": None, "audio_hash": "0", "starts": [0.0], "frames": 11}
    as_version_1(
        out,
        {
            "pop/0.wav": {"outcome": "unreadable", "detail": "TypeError: open() got", "frames": 0},
            "pop/1.wav": {"outcome": "silent", "frames": 0},
            "chained": garbled,
            "rock/0.wav@90000": garbled,
        },
    )
    assert FeatureSet.open(out).fingerprint != fresh.fingerprint
    if not has_index:
        (out / "index.parquet").unlink()

    mended, read = extract(audio / "t.csv")
    assert (read, mended.fingerprint, mended.failures) == (4, fresh.fingerprint, fresh.failures)
    assert_frames_are_right(out)
    assert json.loads((out / "feature-set.json").read_text())["version"] == 2
    assert extract(audio / "t.csv") == (mended, 0)


def test_the_released_set_resumes(extract, out, tmp_path):
    shutil.copytree(Path(__file__).parent / "released/1/features", out)
    (out / ".genre-ray").write_text("extract")
    source = write_music(str(tmp_path / "music"), artists=range(2), pieces=1, seconds=1)
    found, _ = extract(source)
    assert len(found.tracks) == 8
    assert_frames_are_right(out)


@pytest.mark.parametrize(
    "options", [{}, {"whole": True}, {"duration": 1}, {"excerpts": 3, "duration": 1}]
)
def test_the_size_is_told_beforehand(extract, tmp_path, said, options):
    for number in range(36):
        write_song(tmp_path / f"audio/{number}.flac", number, seconds=1 + number % 3)
    found, _ = extract(tmp_path / "audio", Extraction(window=2048, q=(4, 2), **options))
    told, unit = re.match(r"Writing about ([\d.]+) (.)B for 36 tracks", said[1]).groups()
    told = float(told) * {"k": 1e3, "M": 1e6}[unit]
    assert told == pytest.approx(found.summary()["bytes"], rel=0.15)
    lengths = genre_ray.read_features(found.uri).to_pandas().groupby(["id", "excerpt"]).size()
    for row in found.tracks.to_pylist():
        assert set(lengths[row["id"]]) == {row["frames"] // len(row["starts"])}


def test_a_disk_that_is_too_small_is_refused_before_any_work(extract, audio, out, monkeypatch):
    usage = shutil.disk_usage(audio)._replace(free=50_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(GenreRayError, match=rf"{out} has 50\.0 kB free"):
        extract(audio)
    assert not (out / "shards").exists()
    assert extract(audio, Extraction(q=(2, 2), window=2048, duration=0.1))[1] == 16
