"""Jobs on a cluster of two nodes, with all data in S3, while things break."""

import time
from pathlib import Path

import pytest

import genre_ray
from genre_ray import storage
from genre_ray.corpus.tables import read_back
from genre_ray.features.feature_set import FeatureSet
from tests import processes
from tests.libraries import with_tags
from tests.processes import descendants, finish, submit, wait_for
from tests.two_nodes import TwoNodes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(s3):
    with TwoNodes() as nodes:
        yield nodes


def uploaded(table, prefix):
    folder = Path(table).parent
    for file in folder.rglob("*.*"):
        storage.write(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())
    return f"{prefix}/{Path(table).name}"


def test_extraction_outlives_its_driver_a_worker_a_node_and_s3(cluster, s3, music, prefix):
    paths = [line.split(",")[0] for line in Path(music).read_text().splitlines()[1:]]
    uploaded(music, f"{prefix}/audio")
    rows = [f"{path},{tenth / 10},2" for path in paths for tenth in range(16)]
    source = f"{prefix}/audio/excerpts.csv"
    storage.write(source, "\n".join(["path,offset,duration", *rows]).encode())
    out = f"{prefix}/disturbed"

    def extract(into):
        return processes.start("extract", source, "--out", into, env=cluster.environment)

    def shards():
        return len(list(storage.walk(f"{out}/shards")))

    def after_another_shard(driver):
        before = shards()
        wait_for(lambda: shards() > before)
        assert driver.poll() is None

    first = extract(out)
    after_another_shard(first)
    finish(first.kill() or first, status=-9)
    with pytest.raises(genre_ray.GenreRayError, match="unfinished"):
        genre_ray.read_features(out)
    wait_for(lambda: not descendants("ray::MapBatches"))

    second = extract(out)
    after_another_shard(second)
    wait_for(lambda: descendants("ray::MapBatches"))[0].kill()
    after_another_shard(second)
    cluster.kill_newest_node()
    cluster.add_node(num_cpus=1)
    after_another_shard(second)
    with s3.stopped():
        time.sleep(35)  # longer than boto's own retries last
    assert "768 tracks, 0 failed" in finish(second).stdout

    finish(extract(f"{prefix}/calm"))
    assert FeatureSet.open(out).index == FeatureSet.open(f"{prefix}/calm").index
    assert genre_ray.read_features(out) == genre_ray.read_features(f"{prefix}/calm")


def test_submitted_jobs_learn_tags(cluster, music, prefix, tmp_path):
    def job(name, *words):
        # No --working-dir: these nodes share a disk, and one would unpack it over the other's.
        finish(submit("--", processes.ROOT / f"jobs/{name}.py", *words, env=cluster.environment))

    uploaded(music, f"{prefix}/a")
    table = with_tags(music, tmp_path / "tracks.csv").read_text()
    source = f"{prefix}/a/tagged.csv"
    storage.write(source, table.replace(f"{Path(music).parent}/", "").encode())
    choice = ["--label", "tags", "--tag-family", "genre,instrument"]
    search = ["--beta", "1,3", "--layers", "8", "--iterations", "5"]
    job("sweep", source, *choice, *search, "--out", f"{prefix}/sweep")
    trials = read_back(f"{prefix}/sweep/trials.csv", ["pr_auc"])
    assert min(float(trial["pr_auc"]) for trial in trials) > 0.4  # chance is 0.29

    best = ["--config", f"{prefix}/sweep/best.toml", "--workers", "2", "--epochs", "3"]
    job("finetune", *best, "--out", f"{prefix}/model")
    model = genre_ray.load_model(f"{prefix}/model")
    assert len(model.classes) == 6
    assert model.record["score"]["roc_auc"] > 0.8
    (found,) = model.predict(f"{prefix}/a/techno/0-0.flac")
    assert {"techno", "instrument---drums"} <= set(found.label)


def test_an_output_that_one_node_cannot_see_is_refused(cluster, music, tmp_path):
    """/proc/self/cwd is another folder for each process, as an unshared disk is for each node."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs /proc")
    words = ["extract", music, "--out", "/proc/self/cwd/features"]
    assert (
        "cannot be seen"
        in processes.genre_ray(*words, env=cluster.environment, cwd=tmp_path, status=1).stderr
    )
