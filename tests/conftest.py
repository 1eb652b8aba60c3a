import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.processes import Head
from tests.s3_server import BUCKET, S3Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure(config):
    """Keep every Ray that a test starts on loopback, and away from the user's own settings."""
    home = tempfile.TemporaryDirectory()
    config.add_cleanup(home.cleanup)
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")  # stops cloud-metadata probes
    for name in [name for name in os.environ if name.startswith(("RAY_", "AWS_", "GENRE_RAY_"))]:
        del os.environ[name]
    os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
    os.environ.update(
        HF_HUB_OFFLINE="1",
        HF_MODULES_CACHE=home.name,
        HOME=home.name,
        PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_GRAFANA_HOST="DISABLED",
        AWS_EC2_METADATA_DISABLED="true",
    )


@pytest.fixture(scope="session")
def shared():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the research data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def prefix(s3, tmp_path):
    return f"s3://{BUCKET}/{tmp_path.name}"


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    return request.getfixturevalue("prefix") if request.param == "s3" else str(tmp_path)


@pytest.fixture(scope="session")
def head(s3, tmp_path_factory):
    """The Ray that tests share. Commands use it when they are given its `environment`."""
    with Head(tmp_path_factory.mktemp("head")) as running:
        yield running


@pytest.fixture(scope="module")
def joined(head):
    """This process joins that Ray, as a notebook would, so that every stage runs on it."""
    import ray

    ray.init(head.environment["RAY_ADDRESS"], log_to_driver=False)
    yield
    ray.shutdown()


@pytest.fixture(scope="session")
def music(tmp_path_factory):
    """The catalogue of 48 generated tracks: 4 styles, 4 artists each."""
    from genre_ray.workflows.demo import write_music

    return write_music(str(tmp_path_factory.mktemp("music")), artists=range(4), pieces=3, seconds=4)


@pytest.fixture(scope="session")
def other_music(tmp_path_factory):
    from genre_ray.workflows.demo import write_music

    return write_music(
        str(tmp_path_factory.mktemp("more")), artists=range(4, 9), pieces=2, seconds=4
    )


@pytest.fixture(scope="session")
def features(music, tmp_path_factory):
    import genre_ray

    return genre_ray.extract(music, out=tmp_path_factory.mktemp("features"))


@pytest.fixture(scope="session")
def other_features(other_music, tmp_path_factory):
    import genre_ray

    return genre_ray.extract(other_music, out=tmp_path_factory.mktemp("features"))


@pytest.fixture(scope="session")
def finished_run(features, other_features, tmp_path_factory):
    """The output folder of one whole `run`, small enough to need no Ray."""
    import genre_ray

    out = tmp_path_factory.mktemp("run")
    genre_ray.run(
        features.uri,
        out=out,
        unlabelled=other_features.uri,
        splitting=genre_ray.Splitting(folds=4),
        pretraining=genre_ray.Pretraining(layers=(32,), iterations=20, beta=3),
    )
    return out


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Runs `genre-ray WORDS` in this process, in `tmp_path`. Gives what it printed."""
    from genre_ray.cli.main import main

    def run(*words, status=0):
        capfd.readouterr()
        found, printed = main([str(word) for word in words]), capfd.readouterr()
        assert found == status, printed
        return printed

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def said():
    """The lines that the code under test tells its user."""
    from genre_ray import progress

    lines = []
    with progress.reporting_to(lambda event: isinstance(event, str) and lines.append(event)):
        yield lines
