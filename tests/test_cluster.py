import json
import os
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

import genre_ray
from genre_ray import storage
from genre_ray.cli.commands import COMMANDS
from genre_ray.cli.config import settings_for
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.execution.settings import Resources
from genre_ray.execution.tasks import run_each
from tests.processes import ROOT, finish, submit


def manifest(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


@pytest.mark.slow
def test_a_submitted_job_with_its_working_directory(head, features, tmp_path):
    words = [
        "--working-dir",
        ".",
        "--",
        "jobs/pretrain.py",
        features.uri,
        "--layers",
        "8",
        "--iterations",
        "3",
        "--out",
    ]
    finish(submit(*words, tmp_path, env=head.environment))
    assert SavedEncoder.load(tmp_path).settings.layers == (8,)
    assert (
        "would be deleted with the job"
        in finish(submit(*words, "encoder", env=head.environment), status=1).stdout
    )


@pytest.mark.slow
def test_the_bare_command_with_the_example_config(head, music, tmp_path):
    storage.write(
        "s3://music/unlabelled/a.flac", (Path(music).parent / "techno/0-0.flac").read_bytes()
    )
    genre_ray.extract("s3://music/unlabelled", out="s3://music/features")
    finish(submit("jobs/pretrain.py", env=head.environment, cwd=tmp_path))
    assert SavedEncoder.load("s3://music/encoder").settings.layers == (1000, 747)


def test_the_example_config_serves_every_job():
    jobs = {path.stem: path for path in (ROOT / "jobs").glob("*.py")}
    assert len(jobs) == 7
    for command in (command for command in COMMANDS if command.name in jobs):
        assert os.access(jobs[command.name], os.X_OK)
        found = settings_for(command, ["--config", str(ROOT / "cluster/genre-ray.toml")], COMMANDS)
        assert (found.get("out") or found["model"]).startswith("s3://")


def test_the_aws_file_fits_rays_schema_and_ec2s():
    from botocore.session import Session
    from botocore.validate import validate_parameters

    config = manifest("aws.yaml")
    jsonschema.validate(
        config, json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    )
    launch = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in config["available_node_types"].values():
        validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, launch)
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]


def test_rays_launcher_would_give_the_image_its_token_ssh_and_gpus():
    from ray.autoscaler._private.commands import _add_auth_token_file_mount
    from ray.autoscaler._private.docker import docker_start_cmds

    config, image = manifest("aws.yaml") | {"file_mounts": {}}, (ROOT / "cluster/Dockerfile")
    (home,), (user,) = (re.findall(key, image.read_text()) for key in ("HOME=(\\S+)", "USER (.*)"))
    _add_auth_token_file_mount(config, False)
    options = config["docker"]["run_options"]
    start = docker_start_cmds(
        "ubuntu", "x", config["file_mounts"], "x", options, "x", home, "docker"
    )
    assert f":/home/{user}/.ray/auth_token " in start
    assert "NVIDIA_VISIBLE_DEVICES=all" in start
    assert "openssh-client" in image.read_text()


def test_the_iam_policies_name_real_actions_and_let_only_the_head_start_nodes():
    from botocore.session import Session

    head, nodes = (
        [action for rule in manifest(f"iam-{name}.json")["Statement"] for action in rule["Action"]]
        for name in ("head", "nodes")
    )
    assert {"ec2:RunInstances", "ec2:TerminateInstances", "iam:PassRole"} <= set(head)
    assert {action.partition(":")[0] for action in nodes} == {"s3"}
    for action in {*head, *nodes} - {"iam:PassRole", "s3:ListBucket"}:  # rights, and not calls
        service, name = action.split(":")
        assert name in Session().get_service_model(service).operation_names
    profiles = {
        name: node["node_config"]["IamInstanceProfile"]["Name"]
        for name, node in manifest("aws.yaml")["available_node_types"].items()
    }
    assert profiles["head"] != profiles["cpu"] == profiles["gpu"]
    assert f'role/{profiles["cpu"]}"' in (ROOT / "cluster/iam-head.json").read_text()


def test_the_kubernetes_files_are_private_and_agree_with_the_package():
    cluster, job = manifest("ray-cluster.yaml"), manifest("ray-job.yaml")
    spec = cluster["spec"]
    assert f"ray=={spec['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    assert (spec["authOptions"]["mode"], spec["headGroupSpec"]["serviceType"]) == (
        "token",
        "ClusterIP",
    )
    for group in [spec["headGroupSpec"], *spec["workerGroupSpecs"]]:
        (container,) = group["template"]["spec"]["containers"]
        assert container["image"].endswith(genre_ray.__version__)
        assert "env" not in container
        assert container["envFrom"][0]["secretRef"]["name"]
    assert job["spec"]["clusterSelector"] == {"ray.io/cluster": cluster["metadata"]["name"]}
    assert (ROOT / job["spec"]["entrypoint"].split()[0]).is_file()
    for line in re.findall("^COPY (.*) ", (ROOT / "cluster/Dockerfile").read_text(), re.MULTILINE):
        for name in line.split():
            assert (ROOT / name).exists()
            assert f"!{name}\n" in (ROOT / ".dockerignore").read_text()


@pytest.mark.skipif(
    "KUBERAY_CRDS" not in os.environ, reason="needs KubeRay's CRD folder in KUBERAY_CRDS"
)
@pytest.mark.parametrize("kind", ["cluster", "job", "service"])
def test_the_kubernetes_files_fit_kuberays_schema(kind):
    def closed(schema):
        if not isinstance(schema, dict):
            return schema
        strict = (
            {"additionalProperties": False}
            if schema.get("type") == "object" and "properties" in schema
            else {}
        )
        return {key: closed(value) for key, value in schema.items()} | strict

    definition = yaml.safe_load(
        Path(os.environ["KUBERAY_CRDS"], f"ray.io_ray{kind}s.yaml").read_text()
    )
    (version,) = (each for each in definition["spec"]["versions"] if each["name"] == "v1")
    jsonschema.validate(manifest(f"ray-{kind}.yaml"), closed(version["schema"]["openAPIV3Schema"]))


@pytest.mark.slow
def test_the_gpu_check_needs_no_ray_ffmpeg_or_s3():
    blocked = ["ray", "av", "kymatio", "boto3", "soundfile", "librosa"]
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked}));"
        "runpy.run_module('benchmarks.gpu', run_name='__main__')"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "--device", "cpu", "--small"], cwd=ROOT, text=True
    )
    assert printed.count("agrees") == 15


@pytest.mark.slow
def test_only_one_brief_piece_stays_in_the_driver(joined):
    def is_here(pieces, seconds):
        options = {"seconds": seconds, "title": "", "shared": []}
        return os.getpid() in run_each(lambda *_: os.getpid(), pieces, Resources(), **options)

    assert [is_here([0], 1), is_here([0], 100), is_here([0, 1], 1)] == [True, False, False]
