"""What can be known of the GPU paths without a GPU."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import genre_ray
from benchmarks.gpu import encoders, papers
from genre_ray import Extraction, Pretraining, Training
from genre_ray.training.examples import Examples, Neighbours
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from tests import processes
from tests.autoscaling import Autoscaling
from tests.frames import clustered
from tests.stand_in import stand_in

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")

PARTS = [papers.pretraining, papers.fine_tuning, encoders.objectives, encoders.methods]
PARTS += [encoders.linear, encoders.probe, encoders.pretrained_features]


def test_the_stand_in_refuses_what_a_gpu_would():
    with stand_in() as gpu:
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        for mistake in (lambda: there + here, there.numpy, lambda: here[there.long()]):
            with pytest.raises(RuntimeError, match="mixes"):
                mistake()
        assert float((2 * there + here.to("cuda")).sum()) == 9
    assert gpu.waits == 2


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_training_and_encoding_keep_their_tensors_on_one_device(part, capsys, monkeypatch):
    monkeypatch.setattr(papers, "waits", lambda *_: 0)
    with stand_in() as gpu:
        part("cuda", True)
    assert "agrees" in capsys.readouterr().out
    assert gpu.waits


@pytest.mark.parametrize(
    "features", ["scattering", pytest.param("kymatio", marks=pytest.mark.slow)]
)
def test_extraction_keeps_its_tensors_on_one_device(features):
    waveform = np.random.default_rng(0).standard_normal(30_000, np.float32)
    extractor = Extraction(features=features).chosen
    expected = extractor.transform(waveform)
    with stand_in() as gpu:
        np.testing.assert_allclose(extractor.transform(waveform, "cuda"), expected, atol=1e-3)
    assert gpu.waits


@pytest.mark.parametrize(
    "settings",
    [
        *({"objective": name, "layers": (8, 8)} for name in ("contrastive", "distil")),
        *({"autoencoder": name, "layers": 8} for name in ("denoising", "rbm")),
        *({"method": name, "layers": 8} for name in ("texture-net", "sae-dnn")),
        {"method": "texture-net", "layers": 8, "tags": True},
    ],
    ids=str,
)
def test_the_host_waits_no_more_often_for_more_steps(settings):
    def waits(batch):
        with stand_in() as gpu:
            if "method" in settings:
                encoders.fitted(tracks, "cuda", epochs=1, batch=batch, **settings)
            else:
                encoders.pretrained(tracks, "cuda", passes=1, pass_batch=batch, **settings)
        return gpu.waits

    tracks = encoders.music(8)
    assert waits(16) == waits(4096)


def test_a_stack_of_layers_is_the_same_on_the_stand_in():
    tracks, settings = clustered().tracks, {"layers": (8, 6), "iterations": 5}
    with stand_in():
        found = encoders.pretrained(tracks, "cuda", **settings)
    expected = encoders.pretrained(tracks, "cpu", precision="float32", **settings)
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), atol=1e-2, rtol=1e-2)


def test_torchs_cache_counts_as_free_and_what_does_not_fit_waits_on_the_host():
    with stand_in(free_bytes=3000, cached_bytes=5000):
        assert Workers(device="cuda").budget_bytes() == 4000
        made, tracks = [], clustered().tracks
        rows = Examples(
            tracks, Neighbours(), Workers(device="cuda"), prepare=lambda v: made.append(v) or v
        )
        first, second = (torch.cat(list(rows.chunks())).cpu() for _ in range(2))
    assert len(made) == len(tracks.blocks())
    assert first.tolist() == second.tolist() == np.concatenate(tracks.sources).tolist()


def of_size(count):
    each = np.ones(count, int)
    return TrackFrames([], Extraction().chosen.layout, 0 * each, 0 * each, 81 * each, each)


def workloads(count):
    tracks = of_size(count)
    recipes = [Pretraining(), Pretraining(optimizer="adam"), Pretraining(objective="contrastive")]
    recipes += [Training(), Training(method="sae-dnn")]
    return [recipe.sized_for(tracks).chosen.workload(tracks) for recipe in recipes]


@given(st.sampled_from([400, 8000, 80_000]), st.integers(1, 31))
def test_the_default_number_of_gpus_is_never_slower_on_a_larger_cluster(count, gpus):
    for load in workloads(count):
        assert load.seconds(load.best_gpus(gpus + 1)) <= load.seconds(load.best_gpus(gpus))


def test_only_work_that_can_use_several_gpus_gets_them():
    assert [load.best_gpus() for load in workloads(400)] == [1] * 5
    full_batch, *_, papers_network = workloads(80_000)
    assert full_batch.best_gpus(4) == 4
    assert papers_network.best_gpus() == 1


def test_the_defaults_batch_grows_with_the_data_unless_it_is_given():
    def sized(count, **given):
        training = Training(**given).sized_for(of_size(count))
        return training.batch, training.rate

    assert sized(1000) == sized(80_000, batch=64) == (64, 2e-4)
    assert sized(80_000) == (1024, 8e-4)
    assert sized(80_000, method="sae-dnn") == (80, 0.03)


@pytest.mark.slow
def test_placement_on_logical_gpus_that_start_on_demand(music, features, tmp_path):
    kinds = {"cpu": ({"CPU": 1}, 1), "gpu": ({"CPU": 4, "GPU": 2}, 1)}
    with Autoscaling(tmp_path, kinds, {}, idle_seconds=300) as cluster:
        printed = subprocess.check_output(
            [sys.executable, "-m", "tests.logical_gpus", music, tmp_path],
            env=os.environ | cluster.environment,
            cwd=processes.ROOT,
            timeout=400,
        )
        found = json.loads(printed.splitlines()[-1])
        assert found["from zero"] == found["told"] == [2, [2, 1]]  # each with 2 CPUs and a GPU
        assert found["small"] == [1, [2, 1]]
        devices, process_ids, threads = zip(*found["tasks"]["1"], *found["tasks"]["2"], strict=True)
        assert (sorted(devices[1:]), len(set(process_ids)), threads) == (["0", "1"], 3, (2, 2, 2))
        assert (tmp_path / "an actor had a GPU").exists()
        assert genre_ray.read_features(tmp_path / "features") == genre_ray.read_features(
            features.uri
        )

        if not torch.cuda.is_available():
            for words in (["extract", music], ["pretrain", features.uri]):
                words += ["--device", "gpu", "--out", tmp_path / words[0]]
                refused = processes.genre_ray(*words, env=cluster.environment, status=1).stderr
                assert "Ray sees a GPU that torch" in refused
