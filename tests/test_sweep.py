import signal
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import genre_ray
from genre_ray import Extraction, GenreRayError, Pretraining, Resources, Search, Splitting, Training
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.stages.trials import Sweep
from tests import processes
from tests.test_evaluate import rewritten

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("joined")]

SHORT = Pretraining(iterations=12)


def test_a_grid_outlives_a_failure_resumes_and_leaves_a_usable_config(
    head, features, other_features, tmp_path, monkeypatch
):
    monkeypatch.setattr(Sweep, "beats_controls", True)  # which 16 units do not

    def sweep(*betas):
        search = Search(beta=betas, layers="16/16,8", early_stop=False)
        return genre_ray.sweep(
            features.uri,
            unlabelled=other_features.uri,
            out=tmp_path / "s",
            search=search,
            pretraining=SHORT,
        )

    sweep(1)
    layers = {file: file.stat().st_mtime_ns for file in (tmp_path / "s/cache/layers").iterdir()}
    result = sweep(1, 3, 1e308)  # the last overflows
    assert {file: file.stat().st_mtime_ns for file in layers} == layers
    assert len(list((tmp_path / "s/cache/layers").iterdir())) == 4
    table = pd.read_csv(tmp_path / "s/trials.csv")
    assert table["status"].tolist() == ["finished"] * 4 + ["failed"] * 2
    assert "loss became" in table["error"].iloc[-1]
    assert result.best().scores[-1].accuracy == pytest.approx(table["accuracy"].max())
    assert result.baseline > 0.6
    assert (tmp_path / "s/sweep.png").read_bytes().startswith(b"\x89PNG")

    for command in ("pretrain", "finetune"):
        words = [command, "--config", tmp_path / "s/best.toml", "--out", tmp_path / command]
        processes.genre_ray(*words, env=head.environment)
    trained, best = (SavedEncoder.load(tmp_path / name) for name in ("pretrain", "s/encoder"))
    torch.testing.assert_close(trained.encoder.state_dict(), best.encoder.state_dict())
    assert genre_ray.load_model(tmp_path / "finetune").record[
        "pretraining"
    ] == best.settings.model_dump(mode="json")


def test_optuna_samples_its_ranges_and_resumes(features, tmp_path):
    for count in (5, 10):
        search = Search(
            search="optuna", trials=count, beta=(0.1, 30), rho=(0.02, 0.3), layers="1/24"
        )
        result = genre_ray.sweep(features.uri, out=tmp_path, search=search, pretraining=SHORT)
        assert len({trial.point["beta"] for trial in result.trials}) == count
    assert all(0.1 <= trial.point["beta"] <= 30 for trial in result.trials)
    assert result.best().point["layers"] == "24"


def test_a_poor_trial_that_follows_good_ones_is_stopped(features, tmp_path):
    search = Search(beta=(1,), layers="24/25/26/27/1")
    result = genre_ray.sweep(features.uri, out=tmp_path, search=search, pretraining=SHORT)
    assert {trial.point["layers"]: trial.status for trial in result.trials}["1"] == "stopped early"


def test_ray_train_workers_do_not_change_the_model(features, other_features, tmp_path):
    def trained(workers):
        return genre_ray.finetune(
            features.uri,
            unlabelled=other_features.uri,
            out=tmp_path / str(workers),
            score=False,
            training=genre_ray.Training(method="sae-dnn", epochs=1, precision="float32"),
            pretraining=Pretraining(layers=(16,), iterations=4, precision="float32"),
            resources=Resources(workers=workers),
        ).classifier.state_dict()

    torch.testing.assert_close(trained(3), trained(1), rtol=1e-3, atol=1e-4)  # there are two shards


def test_ctrl_c_says_so_and_the_same_command_goes_on(head, features, tmp_path):
    words = [
        "pretrain",
        features.uri,
        "--out",
        tmp_path,
        "--layers",
        400,
        "--iterations",
        80,
        "--checkpoint-seconds",
        0,
    ]
    first = processes.start(*words, env=head.environment)
    processes.wait_for(lambda: list(tmp_path.glob("cache/checkpoints/*/checkpoint.json")))
    first.send_signal(signal.SIGINT)
    assert "Stopped" in processes.finish(first, status=130).stderr
    assert "resuming after step" in processes.genre_ray(*words, env=head.environment).stderr


def test_what_workers_cannot_do_is_a_quick_error(features, tmp_path):
    for options, cause in [
        ({"resources": Resources(workers=1000)}, "lower --workers"),
        (
            {
                "resources": Resources(workers=2),
                "pretraining": Pretraining(layers=(4,), beta=1e308),
            },
            "loss became",
        ),
    ]:
        with pytest.raises(GenreRayError, match=cause):
            genre_ray.pretrain(features.uri, out=tmp_path, **options)


def test_kymatio_features_run_through_every_stage(music, other_music, tmp_path):
    labelled = rewritten(music, tmp_path, lambda table: table.iloc[[0, 3, 6, 36, 39, 42]])
    song = Path(other_music).parent / "techno/4-0.flac"
    genre_ray.run(
        labelled,
        out=tmp_path / "out",
        unlabelled=song,
        betas=(1,),
        splitting=Splitting(folds=2),
        pretraining=Pretraining(layers=(8,), iterations=3),
        extraction=Extraction(features="kymatio"),
    )
    model = genre_ray.load_model(tmp_path / "out/model")
    assert model.classifier.state_dict()["encoder.frames.layer0.encoder"].shape == (8, 1286)
    assert model.predict([Path(music).parent / "techno/1-0.flac"])[0].label == "techno"


def test_in_run_a_fold_chooses_beta_without_its_test_tracks(
    features, other_features, tmp_path, monkeypatch
):
    """Probes on a fold's training tracks are made to favour a β of their own."""
    from genre_ray.evaluation.probing import Probing
    from genre_ray.workflows import run as module

    sample, run_trials, probed, betas = Probing.sample, module.run_trials, [], (0.3, 1.0, 3.0)

    def sampled(task, data, subsets, *rest):
        probed.append(sample(task, data, subsets, *rest))
        return probed[-1]

    def slanted(*arguments):
        swept = run_trials(*arguments)
        for number, trial in enumerate(swept.trials):
            trial.scores[number] = trial.scores[number]._replace(accuracy=2)
        return swept

    monkeypatch.setattr(Probing, "sample", sampled)
    monkeypatch.setattr(module, "run_trials", slanted)
    options = {
        "unlabelled": other_features.uri,
        "training": Training(method="sae-dnn", epochs=2),
        "splitting": Splitting(folds=2),
        "resources": Resources(cache=str(tmp_path / "cache")),
    }
    recipe = Pretraining(layers=(16,), iterations=5)
    found = genre_ray.run(
        features.uri, out=tmp_path / "a", betas=betas, pretraining=recipe, **options
    )
    assert (found["sweep"]["beta_by_fold"], found["sweep"]["beta"]) == ([0.3, 1], 3)
    assert genre_ray.load_model(tmp_path / "a").record["pretraining"]["beta"] == 3
    table, ids = pd.read_parquet(tmp_path / "a/predictions.parquet"), features.tracks["id"]
    for fold, beta in enumerate(betas[:2]):
        own = table[table["fold"] == fold]
        is_probed = probed[0].subsets[fold] >= 0
        np.testing.assert_array_equal(is_probed, ~np.isin(ids, own["id"]))
        fixed = recipe.with_(beta=beta)
        genre_ray.evaluate(features.uri, out=tmp_path / "b", pretraining=fixed, **options)
        expected = pd.read_parquet(tmp_path / "b/predictions.parquet")
        pd.testing.assert_frame_equal(own, expected[expected["fold"] == fold])
    assert "Probe accuracy against β" in (tmp_path / "a/report.html").read_text()


def test_a_contrastive_sweep_has_controls_and_recommends_only_what_beats_them(
    features, other_features, tmp_path, monkeypatch
):
    def recommended(beats_controls):
        monkeypatch.setattr(Sweep, "beats_controls", beats_controls)
        result = genre_ray.sweep(
            features.uri,
            unlabelled=other_features.uri,
            out=tmp_path,
            search=Search(temperature=(0.1, 0.4), early_stop=False),
            pretraining=Pretraining(objective="contrastive", layers=(8, 16), passes=2),
        )
        assert [trial.point["temperature"] for trial in result.trials] == [0.1, 0.4]
        assert min(result.controls().values()) > 0.4  # chance is 0.25
        return result, tomllib.loads((tmp_path / "best.toml").read_text())

    rule = Sweep.beats_controls.fget
    result, config = recommended(True)
    assert config["temperature"] == result.best().point["temperature"]
    assert "unlabelled" not in str(recommended(False)[1])
    best = result.best().scores[-1].accuracy
    for raw, untrained, wins in [(0, 0, True), (best, 0, False), (0, best, False)]:
        assert rule(replace(result, baseline=raw, untrained=untrained)) == wins
