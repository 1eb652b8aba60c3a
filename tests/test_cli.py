import json
import shlex
import subprocess
import sys

import pytest

from genre_ray import GenreRayError
from genre_ray.cli.commands import COMMANDS
from genre_ray.cli.config import settings_for
from genre_ray.cli.options import parser_for
from tests import processes

BY_NAME = {command.name: command for command in COMMANDS}


def parsed(line):
    name, *words = shlex.split(line)
    return settings_for(BY_NAME[name], words, COMMANDS)


@pytest.mark.parametrize("command", COMMANDS, ids=list(BY_NAME))
def test_each_commands_example_is_valid(command):
    assert command.example in parser_for(command).format_help()
    assert parsed(f"{command.name} {command.example}").keys() >= {*command.groups} - {""}


def test_help_and_import_load_nothing_heavy_and_change_nothing():
    code = (
        "import os, sys; before = dict(os.environ); import genre_ray;"
        "from genre_ray.cli.main import main; main(['--help']);"
        "assert not {'torch', 'ray', 'numpy', 'pyarrow', 'boto3'} & sys.modules.keys();"
        "[getattr(genre_ray, name) for name in dir(genre_ray)];"
        "assert 'ray' not in sys.modules;"
        "assert not [name for name in os.environ.keys() - before if 'RAY' in name]"
    )
    assert "predict" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_command_line_beats_a_section_which_beats_the_top(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = (
        "\ufeffbeta = 1\nrho = 0.2\nlayers = [8, 4]\nfolds = 3\n"
        "[Pretrain]\nsource = 'f'\nout = 'e'\nbeta = 2\nWeight-Decay = 0\n"
    )
    (tmp_path / "genre-ray.toml").write_text(config, encoding="utf-8")
    found = parsed("pretrain --rho 0.3")
    settings = found["pretraining"]
    assert (
        found["source"],
        settings.beta,
        settings.rho,
        settings.layers,
        settings.weight_decay,
    ) == (
        "f",
        2,
        0.3,
        (8, 4),
        0,
    )
    assert parsed("sweep f --out s")["search"].axes() == {
        "beta": (1,),
        "layers": ((8, 4),),
        "rho": (0.2,),
    }
    (tmp_path / "other.toml").write_text("beta = 7")
    monkeypatch.setenv("GENRE_RAY_CONFIG", "other.toml")
    assert parsed("pretrain f --out e")["pretraining"].beta == 7


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("betta = 3", "did you mean 'beta'"),
        ("[pretrian]\nbeta = 3", "did you mean 'pretrain'"),
        ("[extract]\nbeta = 3", r"\[extract\] .* unknown option 'beta'"),
        ("beta = ", "not valid"),
        ("cache = ''", "--cache is ''"),
        ("beta = nan", "--beta is 'nan'"),
        ("seed = true", "--seed is 'True'"),
        ("layers = 1.000", "without a dot"),
        ("weight_decay = 1\nWeight-Decay = 2", "'weight_decay' twice"),
        ("[pretrain]\nbeta = 1\n[Pretrain]\nbeta = 2", "'pretrain' twice"),
    ],
)
def test_a_bad_config_names_the_cause(tmp_path, config, cause):
    (tmp_path / "c.toml").write_text(config)
    with pytest.raises(GenreRayError, match=cause):
        parsed(f"pretrain f --out e --config {tmp_path}/c.toml")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pretrian", "did you mean 'pretrain'"),
        ("pretrain", "SOURCE is required"),
        ("pretrain x", "--out is required"),
        ("pretrain x --out y --layers 10,big", "--layers is 'big'"),
        ("pretrain x --out y --bogus", "--bogus"),
        ("pretrain x --out y --config none.toml", "none.toml: No such file"),
        ("evaluate x --out y --method mfcc-svm --epochs 3", "--epochs does not apply to mfcc-svm"),
        ("extract nowhere --out y", "found no audio"),
        ("extract gs://bucket --out y", "gs:// is not supported"),
        ("run nowhere --out y", "nowhere does not exist"),
        ("predict nowhere a.mp3", "there is no model"),
        ("inspect nowhere", "is not a feature set"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, tmp_path, line, cause):
    (message,) = command(*line.split(), status=1).err.splitlines()
    assert cause in message
    assert not list(tmp_path.iterdir())


def test_bad_scattering_settings_are_refused_before_a_set_is_begun(command, music, tmp_path):
    assert (
        "power of two"
        in command("extract", music, "--out", tmp_path, "--window", 1000, status=1).err
    )
    assert not list(tmp_path.iterdir())


def test_inspect(command, features, finished_run, tmp_path):
    facts = json.loads(command("inspect", features.uri, "--json", "--verify").out)
    assert (facts["tracks"], facts["frames"], facts["failed"]) == (48, 48 * 11, 0)
    (layer,) = json.loads(command("inspect", finished_run / "encoder", "--json").out)["layers"]
    assert layer["loss"] == pytest.approx(
        layer["reconstruction"] + layer["sparsity"] + layer["decay"]
    )
    song = features.tracks["location"][0].as_py()
    assert "seconds            4" in command("inspect", song, "--plot", tmp_path / "s.png").out
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_no_library_has_a_last_word_after_training(features, tmp_path):
    words = ["finetune", features.uri, "--epochs", 1, "--no-score", "--out", tmp_path]
    assert "leaked" not in processes.genre_ray(*words).stderr
