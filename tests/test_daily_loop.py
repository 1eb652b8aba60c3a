"""After training: rescoring, new test sets, similar tracks, audits, and audio held in memory."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

import genre_ray
from genre_ray import FeatureDataset, GenreRayError, Library
from genre_ray.evaluation.clips import clips_of
from genre_ray.inference import neighbours
from genre_ray.stages import stored_rows
from tests.libraries import with_tags
from tests.processes import ROOT


@pytest.fixture(scope="module")
def model(finished_run):
    return genre_ray.load_model(finished_run)


@pytest.fixture(scope="module")
def song(other_music):
    return Path(other_music).parent / "techno/4-0.flac"


@pytest.fixture(scope="module")
def vectors(finished_run, features, tmp_path_factory):
    out = tmp_path_factory.mktemp("vectors") / "vectors.parquet"
    genre_ray.embed(finished_run, features.uri, out=out)
    return out


def table_of(music):
    table = pd.read_csv(music)
    return table.assign(path=f"{Path(music).parent}/" + table["path"])


@pytest.mark.parametrize("kind", ["scattering", "mfcc"])
def test_a_feature_set_gives_what_its_audio_gives_though_that_is_gone(kind, music, tmp_path):
    audio = shutil.copytree(
        Path(music).parent, tmp_path / "audio", ignore=lambda *_: ["tracks.csv"]
    )
    (audio / "techno/bad.mp3").write_text("no audio")
    stored = genre_ray.extract(
        audio, out=tmp_path / "f", extraction=genre_ray.Extraction(features=kind)
    )
    training = genre_ray.Training(method="kernel-ridge")
    genre_ray.finetune(stored.uri, out=tmp_path / "m", training=training, score=False)
    stages = (genre_ray.predict, genre_ray.embed)
    expected = [stage(tmp_path / "m", audio).to_pandas() for stage in stages]
    shutil.rmtree(audio)
    labels, vectors = (stage(tmp_path / "m", stored.uri).to_pandas() for stage in stages)
    pd.testing.assert_frame_equal(labels, expected[0], atol=1e-3)
    assert labels["outcome"].value_counts().to_dict() == {"ok": 48, "unreadable": 1}
    found, wanted = (np.stack(each["embedding"].dropna()) for each in (vectors, expected[1]))
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_rescoring_resumes_and_refuses_what_the_frames_cannot_give(
    command, finished_run, features, music, tmp_path, monkeypatch
):
    computed, compute = [], stored_rows._computed

    def stopping(*arguments):
        computed.append(arguments)
        if len(computed) == 2:
            raise KeyboardInterrupt
        return compute(*arguments)

    monkeypatch.setattr(stored_rows, "_computed", stopping)
    words = ["predict", finished_run, features.uri, "--out", "labels.csv"]
    command(*words, status=130)
    command(*words)
    assert len(computed) == 3  # of two shards
    assert len(pd.read_csv("labels.csv")) == 48
    assert not Path("labels.csv.work").exists()

    command("extract", Path(music).parent / "techno", "--features", "mfcc", "--out", "mfcc")
    for others, cause in [
        (["mfcc"], "--features mfcc, not scattering"),
        ([features.uri, "--timeline"], "a timeline needs the audio"),
        ([features.uri, "--whole"], "--whole False, not True"),
        ([features.uri, music], "without other sources"),
    ]:
        assert cause in command("predict", finished_run, *others, status=1).err


@pytest.mark.slow
def test_features_are_rescored_and_streamed_on_ray_data(joined, finished_run, model, features):
    on_ray = genre_ray.predict(finished_run, features.uri)
    here = model.predict(features.tracks["location"].to_pylist()[:3])
    assert on_ray["probability_1"].to_pylist()[:3] == pytest.approx(
        [max(each.probabilities.values()) for each in here], abs=1e-3
    )
    dataset = FeatureDataset(features.uri, frames=8)
    expected = {example["id"]: example for example in dataset}
    (batch,) = dataset.to_ray().iter_batches(batch_size=48)
    assert batch["label"].tolist() == [expected[name]["label"] for name in batch["id"]]
    np.testing.assert_array_equal(
        batch["frames"], [expected[name]["frames"] for name in batch["id"]]
    )


def test_a_feature_set_streams_each_excerpt_once_with_its_label(features, music, tmp_path):
    dataset = FeatureDataset(features.uri, frames=20, shuffle=True)
    loader = torch.utils.data.DataLoader(dataset, batch_size=16)
    first, second = ([name for batch in loader for name in batch["id"]] for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == sorted(features.tracks["id"].to_pylist())
    stored = genre_ray.read_features(features.uri).to_pandas().groupby("id")["features"]
    for example in FeatureDataset(features.uri):
        assert example["id"].startswith(dataset.classes[example["label"]])
        np.testing.assert_array_equal(example["frames"], np.stack(stored.get_group(example["id"])))

    table = pd.read_csv(with_tags(music, tmp_path / "t.csv")).iloc[::4]
    table.assign(split=["Train", "train", "dev"] * 4).to_csv(tmp_path / "t.csv", index=False)
    genre_ray.extract(tmp_path / "t.csv", out=tmp_path / "f")
    tagged = FeatureDataset(tmp_path / "f", label="tags", split="validation")
    assert len(tagged) == 4
    for example in tagged:
        assert example["label"][tagged.classes.index(Path(example["id"]).parent.name)] == 1


@pytest.mark.slow
def test_a_loaders_workers_share_out_the_shards(features):
    dataset = FeatureDataset(features.uri, shuffle=True, label=None)
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2)
    assert sorted(each["id"] for each in loader) == sorted(features.tracks["id"].to_pylist())


def test_arrays_bytes_and_open_files_are_heard_as_the_file_is(model, song):
    samples, rate = soundfile.read(song, dtype="float32")
    stereo = np.stack([samples, samples])
    with song.open("rb") as file:
        forms = [song.read_bytes(), file, io.BytesIO(song.read_bytes()), samples, (stereo, rate)]
        forms += [stereo.T, soundfile.read(song, dtype="int32"), torch.from_numpy(samples), song]
        found = model.embed(forms, sample_rate=rate)
    np.testing.assert_allclose(found, found[-1:].repeat(len(forms), 0), atol=1e-4)
    (expected,), (own,) = model.predict(song), model.predict(samples, sample_rate=rate)
    assert (own.id, own.label) == ("0", expected.label)
    assert own.probabilities == pytest.approx(expected.probabilities, abs=1e-4)
    assert model.timeline((samples, rate)).overall.label == expected.label
    assert [each.outcome for each in model.predict([b"", b"text"])] == ["empty", "unreadable"]

    for call, cause in [
        (lambda: model.predict(samples), "an array needs its own"),
        (lambda: model.predict(np.zeros((20, 900)), sample_rate=rate), "several tracks as a list"),
        (lambda: model.predict(io.StringIO("")), "open for bytes"),
        (lambda: model.embed([song, b"text"]), "track 1 is unreadable"),
    ]:
        with pytest.raises(GenreRayError, match=cause):
            call()


def test_a_saved_model_is_scored_and_told_what_it_has_heard(
    command, finished_run, model, music, other_music, tmp_path
):
    old, new = table_of(music), table_of(other_music)
    samples, rate = soundfile.read(old["path"][0])
    soundfile.write(copy := tmp_path / "copy.wav", samples / 2, rate)
    strangers = new.iloc[:4].assign(artist=old["artist"][0].upper())
    parts = [
        old.iloc[1:3],
        old.iloc[[0]].assign(path=str(copy), artist=None),
        strangers,
        new.iloc[4:],
    ]
    table = pd.concat(parts, ignore_index=True)
    table["genre"] = table["genre"].str.upper()
    table.loc[len(table) - 1, "genre"] = "polka"
    table.to_csv("set.csv", index=False)

    printed = command("evaluate", "set.csv", "--model", finished_run, "--out", "out").out
    metrics = json.loads(Path("out/metrics.json").read_text())
    scored = table.iloc[:-1]
    right = (
        np.array([each.label for each in model.predict(scored["path"])])
        == scored["genre"].str.lower()
    )
    assert metrics["accuracy"] == pytest.approx(right.mean())
    assert metrics["trained_on"] == {
        "tracks": 2,
        "copies": 1,
        "artists": 1,
        "tracks_by_those_artists": 6,
        "new_tracks": 35,
        "score_on_new_tracks": pytest.approx(right[7:].mean()),
    }
    assert "does not know polka" in printed
    assert "trained on 2 of these tracks" in Path("out/report.html").read_text()

    printed = command("inspect", finished_run, "out", finished_run / "model").out.splitlines()
    assert [f"{100 * metrics['accuracy']:.1f}%" in printed[2], len(printed)] == [True, 5]
    assert "no score to compare" in command("inspect", "out", copy, status=1).err


def test_one_class_is_a_test_set_and_an_older_model_admits_that_it_cannot_tell(
    command, finished_run, other_music
):
    table_of(other_music).query("genre == 'techno'").to_csv("set.csv", index=False)
    shutil.copytree(finished_run / "model", "model", ignore=shutil.ignore_patterns("heard*"))
    printed = command("evaluate", "set.csv", "--model", "model", "--out", "out").out
    assert "does not record its training tracks" in printed
    assert "of 10 tracks right" in printed


@given(st.integers(0, 100), st.floats(0.9, 1), st.integers(1, 40))
def test_the_bounded_search_finds_what_comparing_all_finds(seed, decay, count):
    random = np.random.default_rng(seed)
    values = (random.normal(size=(1500, 40)) * decay ** np.arange(40) + 3).astype(np.float32)
    units = values - values.mean(0)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_SCANNED_VALUES": 0, "_DIRECTIONS": 16, "_FIRST_TRIED": 8}.items():
            patch.setattr(neighbours, name, value)
        index = neighbours.Neighbours(values)
        positions, cosines = index.nearest(index.unit(values[7]), count)
    np.testing.assert_allclose(cosines, np.sort(units @ units[7])[::-1][:count], atol=1e-5)
    np.testing.assert_allclose(units[positions] @ units[7], cosines, atol=1e-5)


def test_similar_tracks_of_an_id_a_file_and_a_new_song(command, vectors, music, song):
    own = Path(music).parent / "garage/1-1.flac"
    printed = command("similar", vectors, "garage/1-1.flac", own, song, "--top", 5, "--json").out
    rows = pd.DataFrame(map(json.loads, printed.splitlines())).groupby("query", sort=False)
    by_id, by_file, new = (own for _, own in rows)
    assert by_id["id"].tolist() == by_file["id"].tolist()
    np.testing.assert_allclose(by_id["similarity"], by_file["similarity"], atol=1e-3)
    assert by_id["rank"].tolist() == new["rank"].tolist() == [1, 2, 3, 4, 5]
    assert "garage/1-1.flac" not in set(by_id["id"])
    assert by_id["id"].str.startswith("garage").all()


def test_the_nearest_tracks_of_new_artists_songs_are_of_their_style(vectors, other_music):
    rows = genre_ray.similar(vectors, other_music, top=5).to_pylist()
    is_alike = [Path(row["query"]).parent.name == Path(row["id"]).parent.name for row in rows]
    assert len(rows) == 200 and np.mean(is_alike) > 0.9  # 0.25 by chance


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl"])
def test_vectors_are_read_from_every_kind_of_table(
    ending, finished_run, features, vectors, tmp_path
):
    genre_ray.embed(finished_run, features.uri, out=(path := tmp_path / f"v.{ending}"))
    found, expected = (Library(each).near_id("techno/0-0.flac") for each in (path, vectors))
    assert found == [
        row | {"similarity": pytest.approx(row["similarity"], abs=1e-4)} for row in expected
    ]


def test_vectors_are_never_compared_with_another_models(command, vectors, song, music):
    other = ROOT / "tests/released/1/model"
    for words, cause in [
        ([vectors, song, "--model", other], "embed again, or give the model that made them"),
        ([vectors, "absent"], "neither an id in"),
        ([music, "x"], "no column named embedding"),
    ]:
        assert cause in command("similar", *words, status=1).err
    pd.read_parquet(vectors, columns=["id", "location", "embedding"]).to_parquet("old.parquet")
    assert "garage/" in command("similar", "old.parquet", "garage/0-0.flac").out
    assert "give --model" in command("similar", "old.parquet", song, status=1).err


def test_an_audit_finds_what_was_planted(command, music, tmp_path):
    table = table_of(music)
    table.loc[[3, 30], "genre"] = ["=techno", "=techno"]
    table["genre"] = table["genre"].replace("techno", "=techno")
    samples, rate = soundfile.read(table["path"][0])
    soundfile.write("<b>copy.wav", samples / 2, rate)
    Path("bad.mp3").write_text("no audio")
    extra = pd.DataFrame({"path": ["<b>copy.wav", "bad.mp3"], "genre": "garage", "artist": "x"})
    pd.concat([table, extra]).to_csv("set.csv", index=False)
    command("audit", "set.csv", "--out", "audit")

    found = {name.stem: pd.read_csv(name) for name in Path("audit").glob("*.csv")}
    planted = {*table["path"][[3, 30]], "<b>copy.wav"}
    assert set(found["mislabels"]["id"][:3]) == planted
    assert "'=techno" in set(found["mislabels"]["label"])
    assert (
        set(found["copies"]["id"])
        == set(found["conflicts"]["id"])
        == {table["path"][0], "<b>copy.wav"}
    )
    assert found["bad_files"][["id", "outcome"]].values.tolist() == [["bad.mp3", "unreadable"]]
    page = Path("audit/report.html").read_text()
    assert "<b>" not in page
    clip = re.search(r'aria-label="&lt;b&gt;copy.wav" src="data:audio/mpeg;base64,([^"]+)', page)
    heard, _ = soundfile.read(io.BytesIO(base64.b64decode(clip[1])))
    assert correlate(heard, samples).max() > 0.9 * np.linalg.norm(heard) * np.linalg.norm(samples)

    Path("audit/mislabels.csv").write_text("my notes")
    assert "has been edited" in command("audit", "set.csv", "--out", "audit", status=1).err


def test_an_unlabelled_library_is_audited_for_copies_alone(command, music):
    printed = command("audit", Path(music).parent / "techno", "--out", "audit").out
    assert "Labels were not checked" in printed
    assert pd.read_csv("audit/copies.csv").empty


def test_a_report_says_what_to_do_next_and_plays_what_it_names(command, music):
    table = table_of(music).drop(columns="artist")
    table.loc[:5, "genre"] = "garage"
    table.to_csv("set.csv", index=False)
    command("evaluate", "set.csv", "--folds", 2, "--epochs", 1, "--layers", 8, "--out", "out")
    page = Path("out/report.html").read_text()
    for step in ("Supply artists", "Label more of", "Pre-train", "<audio controls"):
        assert step in page


def test_a_track_with_neither_audio_nor_a_recorded_size_gets_no_clip(tmp_path):
    row = {"id": "a", "location": str(tmp_path / "a.mp3"), "starts": [0], "duration": None}
    assert clips_of(["a"], pa.Table.from_pylist([row | {"source_size": None}])) == {}
