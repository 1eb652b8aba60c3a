"""A command replaces only its own finished output, of the same kind of job."""

import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
import torch

import genre_ray
from genre_ray import GenreRayError, Training, storage
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format
from genre_ray.storage.outputs import OutputFile

SVM = ("--method", "scattering-svm")


@pytest.fixture
def folder(music, tmp_path):
    """Three genres of four tracks, with a table."""
    table = pd.read_csv(music).iloc[:36:3]
    for path in table["path"]:
        (tmp_path / "music" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(music).parent / path, tmp_path / "music" / path)
    table.assign(mood=["calm", "wild"] * 6).to_csv(tmp_path / "music/tracks.csv", index=False)
    return tmp_path / "music"


def test_a_file_is_replaced_only_by_its_own_job_and_unedited(place):
    uri = f"{place}/labels.csv"
    for content in (b"first", b"second"):
        OutputFile(uri, "predict genre").write(content)
    with pytest.raises(GenreRayError, match="output of `predict genre`, not of `catalog`"):
        OutputFile(uri, "catalog")
    claimed = OutputFile(uri, "predict genre")
    storage.write(uri, b"second, with a correction")
    with pytest.raises(GenreRayError, match="has been edited"):
        claimed.write(b"third")
    assert storage.read(uri) == b"second, with a correction"
    OutputFile(uri, "catalog", overwrite=True).write(b"third")
    assert [storage.read(file.uri) for file in storage.walk(place)] == [b"third"]


def test_a_persons_files_and_inputs_survive(command, folder, finished_run):
    Path("map.csv").write_text("tag,genre\nambient,calm\n")
    Path("cover.png").write_text("a picture")
    Path("link.csv").symlink_to(folder / "tracks.csv")
    song, before = next(folder.glob("*/*.flac")), Path("link.csv").read_text()
    for words, cause in [
        (["predict", finished_run, folder, "--out", "music/tracks.csv"], "nothing shows"),
        (["embed", finished_run, folder, "--out", "map.csv"], "nothing shows"),
        (["predict", finished_run, song, "--timeline", "--out", "map.csv"], "nothing shows"),
        (["predict", finished_run, song, "--plot", "cover.png"], "nothing shows"),
        (["inspect", song, "--plot", "cover.png"], "nothing shows"),
        (["catalog", folder, "--out", "map.csv"], "nothing shows"),
        (["catalog", folder, "--genre-map", "map.csv", "--out", "map.csv", "--overwrite"], "input"),
        (
            ["predict", finished_run, "link.csv", "--out", "music/tracks.csv", "--overwrite"],
            "input",
        ),
    ]:
        assert cause in command(*words, status=1).err
    assert Path("link.csv").read_text() == before
    assert Path("map.csv").read_text().startswith("tag,genre")
    assert Path("cover.png").read_text() == "a picture"
    for words in (["--overwrite"], []):
        command("catalog", folder, "--out", "map.csv", *words)


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl", "labels.parquet"])
@pytest.mark.parametrize("source", ["music", "music/tracks.csv"])
def test_good_labels_outlive_their_audio(command, folder, finished_run, source, name):
    words = ["predict", finished_run, source, "--out", name]
    command(*words)
    good = Path(name).read_bytes()
    (folder / "ambient").rename("away")
    assert "4 of the 12 tracks" in command(*words, status=1).err
    assert Path(name).read_bytes() == good
    command(*words, "--overwrite")
    assert Path(name).read_bytes() != good


def test_predict_may_follow_audio_that_moved_or_is_new(command, folder, finished_run, other_music):
    command("predict", finished_run, "music", "--out", "labels.csv")
    folder.rename("moved")
    command("predict", finished_run, "moved", "--out", "labels.csv")
    shutil.rmtree("moved")
    command("predict", finished_run, other_music, "--out", "labels.csv")
    assert len(pd.read_csv("labels.csv")) == 40


def test_a_model_is_not_replaced_by_one_of_another_label_or_fewer_classes(command, folder):
    command("finetune", "music/tracks.csv", "--out", "model", *SVM)
    command("finetune", "music/tracks.csv", "--out", "model", "--method", "mfcc-svm")
    words = ["finetune", "music/tracks.csv", "--out", "model", *SVM]
    assert "is for --label genre, not mood" in command(*words, "--label", "mood", status=1).err
    pd.read_csv("music/tracks.csv")[4:].to_csv("music/tracks.csv", index=False)
    assert "knows ambient, which these tracks lack" in command(*words, status=1).err
    assert len(genre_ray.load_model("model").classes) == 3
    command(*words, "--label", "mood", "--overwrite")
    assert genre_ray.load_model("model").classes == ["calm", "wild"]


def test_run_stops_at_a_dead_link_and_keeps_its_frames_when_the_audio_moves(command, folder):
    (folder / "tracks.csv").unlink()
    (folder / "garage").rename("elsewhere")
    (folder / "garage").symlink_to(Path("elsewhere").absolute())
    command("run", "music", "--out", "out", *SVM)
    folder.rename("moved")
    assert "(0 read in this run)" in command("run", "moved", "--out", "out", *SVM).err
    shutil.rmtree("elsewhere")
    assert "garage" in command("run", "moved", "--out", "out", *SVM, status=1).err
    assert len(genre_ray.load_model("out").classes) == 3


def test_a_run_without_pre_training_leaves_no_old_encoder(features, finished_run, tmp_path):
    out = shutil.copytree(finished_run, tmp_path / "out")
    genre_ray.run(features.uri, out=out, training=Training(method="scattering-svm"))
    assert not (out / "encoder").exists()


def test_saves_at_once_always_leave_one_whole(tmp_path):
    kind, folder, together = Format("model", 1), str(tmp_path), threading.Barrier(3)
    found = []

    def save(number):
        for _ in range(15):
            together.wait(timeout=60)
            weights.save(kind, folder, {"value": number % 2}, {"w": torch.tensor(number % 2)})
            description, tensors = weights.load(kind, folder)
            found.append(description["value"] == tensors["w"])

    threads = [threading.Thread(target=save, args=[number]) for number in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert found == [True] * 45


def test_a_class_named_unsure_is_not_the_verdict(command, folder):
    table = pd.read_csv("music/tracks.csv").replace({"genre": {"ambient": "unsure"}})
    table.to_csv("music/tracks.csv", index=False)
    command("finetune", "music/tracks.csv", "--out", "model", *SVM)
    assert "unsure" in genre_ray.predict("model", folder)["label"].to_pylist()
    assert set(genre_ray.predict("model", folder, threshold=1)["label"].to_pylist()) == {"(unsure)"}


def test_audio_root_and_label_level_work_on_every_command(command, folder):
    shutil.move(folder / "tracks.csv", "tracks.csv")
    brief, root = ["--layers", 4, "--iterations", 1], ["--audio-root", "music"]
    command("extract", "tracks.csv", *root, "--out", "features")
    command("pretrain", "tracks.csv", *root, "--out", "encoder", *brief)
    command("finetune", "tracks.csv", *root, "--unlabelled", "tracks.csv", "--out", "m", *brief)
    command("evaluate", "tracks.csv", *root, "--out", "results", *SVM)
    for name in ("predict", "embed"):
        command(name, "m", "tracks.csv", *root, "--out", f"{name}.csv")
        assert set(pd.read_csv(f"{name}.csv")["outcome"]) == {"ok"}
    assert (
        "genre is empty" in command("run", "music", "--label-level", 0, "--out", "o", status=1).err
    )
