import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genre_ray
from genre_ray import Extraction, GenreRayError, storage
from genre_ray.features.feature_set import FeatureSet
from tests import processes
from tests.signals import chirp, encode


@pytest.fixture
def folder(music, tmp_path):
    return Path(shutil.copytree(Path(music).parent, tmp_path / "music"))


def frames_of(uri, track):
    table = genre_ray.read_features(uri).to_pandas()
    return np.stack(table[table["id"] == track]["features"])


def test_shards_hold_each_tracks_scattering_and_pandas_reads_them(features, music):
    frames = pd.read_parquet(f"{features.uri}/shards")
    index = pd.read_parquet(f"{features.uri}/index.parquet")
    table = frames.merge(index, on=["id", "shard"])
    assert len(table) == 48 * 11
    own = table[table["id"] == "techno/1-2.flac"]
    expected = genre_ray.Scattering()(genre_ray.load_audio(Path(music).parent / "techno/1-2.flac"))
    np.testing.assert_allclose(np.stack(own["features"]), expected, atol=0.01)
    assert own["frame"].tolist() == list(range(11))
    assert set(own["artist"]) == {"techno 1"}


def test_a_rerun_does_only_what_changed(folder, place, said):
    source, out = f"{place}/audio", f"{place}/features"
    for file in folder.rglob("*.flac"):
        storage.write(f"{source}/{file.relative_to(folder)}", file.read_bytes())
    storage.write(f"{source}/garage/broken.mp3", b"not audio")
    first = genre_ray.extract(source, out=out)
    assert first.summary()["failures_by_cause"] == {"unreadable": 1}
    assert "48 tracks (49 read in this run), 1 failed" in said[-2]
    assert genre_ray.extract(source, out=out).index == first.index
    assert "(0 read in this run)" in said[-2]

    other = (folder / "techno/1-1.flac").read_bytes()
    storage.write(f"{source}/ambient/0-0.flac", other)
    storage.write(f"{source}/ambient/new.flac", other)
    storage.delete(f"{source}/ambient/0-1.flac")
    second = genre_ray.extract(source, out=out)
    assert "48 tracks (2 read in this run)" in said[-2]
    assert "ambient/0-1.flac" not in genre_ray.read_features(out)["id"].to_pylist()
    np.testing.assert_array_equal(
        frames_of(out, "ambient/0-0.flac"), frames_of(out, "techno/1-1.flac")
    )
    assert second.fingerprint != first.fingerprint
    with pytest.raises(GenreRayError, match=r"--duration 30\.0, not 10"):
        genre_ray.extract(source, out=out, extraction=Extraction(duration=10))


def test_relabelling_rewrites_only_the_index_and_metadata_fills_gaps(tmp_path, said):
    encode(tmp_path / "a.mp3", chirp(1, 44100), 44100, "libmp3lame", metadata={"artist": "Björk"})
    for genre in ("rock", "pop"):
        (tmp_path / "t.csv").write_text(f"path,genre,key\na.mp3,{genre},C minor\ngone.mp3,pop,\n")
        found = genre_ray.extract(tmp_path / "t.csv", out=tmp_path / "out")
        (row,) = found.tracks.to_pylist()
        assert (row["genre"], row["artist"], row["catalog_key"]) == (genre, "Björk", "C minor")
    assert "(0 read in this run), 1 failed" in said[-2]
    assert found.failures["outcome"].to_pylist() == ["missing"]


def test_damage_is_found_and_mended(music, features, tmp_path):
    out = Path(shutil.copytree(features.uri, tmp_path / "copy"))
    shard = min((out / "shards").iterdir())
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    assert FeatureSet.open(out).summary(verify=True)["damaged_shards"] == [f"shards/{shard.name}"]
    with pytest.raises(GenreRayError, match="damaged"):
        genre_ray.read_features(out)
    shard.unlink()
    (out / "index.parquet").unlink()
    with pytest.raises(GenreRayError, match="unfinished"):
        genre_ray.read_features(out)
    assert genre_ray.extract(music, out=out).index == features.index


def test_the_source_folder_is_not_an_output(folder):
    before = sorted(folder.rglob("*"))
    with pytest.raises(GenreRayError, match="did not write"):
        genre_ray.extract(folder, out=folder)
    assert sorted(folder.rglob("*")) == before


@pytest.mark.slow
def test_two_runs_on_one_output_agree(head, music, features, prefix):
    runs = [
        processes.start("extract", music, "--out", prefix, env=head.environment) for _ in range(2)
    ]
    for run in runs:
        processes.finish(run)
    assert genre_ray.read_features(prefix) == genre_ray.read_features(features.uri)
