"""Jobs on a cluster that starts with a head alone."""

import json
import re
from pathlib import Path

import pytest

import genre_ray
from genre_ray import storage
from genre_ray.corpus.tables import read_back
from tests import processes
from tests.autoscaling import Autoscaling
from tests.processes import descendants, finish, submit, wait_for

pytestmark = pytest.mark.slow

BUCKET = "s3://from-zero"


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    """Its nodes know S3's address only from a config file, which pyarrow would not read."""
    folder = tmp_path_factory.mktemp("app")
    (folder / "aws").write_text(f"[default]\nendpoint_url = {s3.environment['AWS_ENDPOINT_URL']}")
    env = {"AWS_ENDPOINT_URL": None, "AWS_CONFIG_FILE": str(folder / "aws")}
    with Autoscaling(folder, {"cpu": ({"CPU": 1}, 2)}, env, idle_seconds=12) as running:
        shipped = (folder / "genre-ray.toml").read_text()
        (folder / "genre-ray.toml").write_text(shipped.replace("s3://music", BUCKET))
        s3.create(BUCKET)
        yield running


def job(cluster, name, *words):
    return submit("--", f"jobs/{name}.py", *words, env=cluster.environment)


def test_the_whole_chain_starts_its_nodes_outlives_one_and_releases_them(
    cluster, music, other_music
):
    for name, table in {"labelled": music, "unlabelled": other_music}.items():
        for file in Path(table).parent.glob("*/*.flac"):
            storage.write(f"{BUCKET}/{name}/{file.parent.name}/{file.name}", file.read_bytes())

    assert not cluster.workers()
    assert "Waiting up to 15 minutes for 1 CPU; 0 up" in finish(job(cluster, "extract")).stdout
    finish(job(cluster, "sweep", "--beta", "1,3", "--layers", "16", "--iterations", "6"))
    assert len(read_back(f"{BUCKET}/sweep/trials.csv", ["accuracy"])) == 2

    long = ["--layers", "64", "--iterations", "200", "--precision", "float32"]
    pretraining = job(cluster, "pretrain", *long, "--workers", "2", "--checkpoint-seconds", "0.2")
    wait_for(
        lambda: any(f.uri.endswith(".json") for f in storage.walk(f"{BUCKET}/cache/checkpoints"))
    )
    (worker := descendants("ray::RayTrainWorker")[-1]).suspend()  # or it might finish first
    assert len(cluster.workers()) == 2
    next(process for process in worker.parents() if process in cluster.workers()).kill()
    worker.kill()
    assert re.search(r"resuming after step [1-9]", finish(pretraining).stdout)
    (layer,) = json.loads(storage.read(f"{BUCKET}/encoder/encoder.json"))["layers"]
    assert layer["iterations"] == 200

    finish(job(cluster, "finetune", "--epochs", "2"))
    finish(job(cluster, "evaluate", "--epochs", "2", "--folds", "2"))
    assert json.loads(storage.read(f"{BUCKET}/results/metrics.json"))["accuracy"] > 0.7
    wait_for(lambda: not cluster.workers())
    finish(job(cluster, "predict"))
    rows = read_back(f"{BUCKET}/labels.parquet", ["id", "label"])
    assert sum(row["id"].startswith(row["label"] or "?") for row in rows) > 0.7 * 40
    wait_for(lambda: not cluster.workers())


def test_what_no_node_can_give_is_refused_without_the_wait(cluster, features, tmp_path):
    words = ["pretrain", features.uri, "--out", tmp_path, "--device", "gpu"]
    refused = processes.genre_ray(*words, env=cluster.environment, status=1).stderr
    assert "needs 1 GPU, and the Ray cluster has no GPU and can get no more" in refused


def test_a_node_that_joins_later_and_lacks_a_disk_writes_nothing(tmp_path):
    from genre_ray.execution.cluster import require_seen

    (seen := tmp_path / "seen").touch()
    require_seen([str(seen), "s3://not-looked-at/key"])
    with pytest.raises(genre_ray.GenreRayError, match=r"absent cannot be seen: use an s3:// URI"):
        require_seen([str(seen), str(tmp_path / "absent")])
