"""The manual's commands and examples, taken from the pages themselves."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import soundfile

from genre_ray.cli.commands import COMMANDS
from genre_ray.cli.options import parser_for
from genre_ray.workflows.synthetic import compose
from tests import processes
from tests.processes import ROOT
from tests.signals import encode

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    return [
        shlex.split(line, comments=True) for line in re.findall(r"^    genre-ray (.*)", text, re.M)
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    parsers = {command.name: parser_for(command) for command in COMMANDS}
    for name, *words in commands_in(page):
        parsers[name].parse_intermixed_args(words)
    for link in re.findall(r"]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


@pytest.mark.slow
def test_a_new_user_follows_the_readme_and_then_the_python_pages(head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genres = {"musique d'ambiance": "ambient", "électro": "techno"}
    for genre, style in genres.items():
        for piece, name in enumerate(
            ["un é.mp3", "deux.m4a", "trois.flac", "quatre.WAV", "cinq.ogg", "six.aiff"]
        ):
            path = Path("new" if piece == 0 else "music", genre, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            waveform = compose(style, artist=0, piece=piece, seconds=4)
            if codec := {".mp3": "libmp3lame", ".m4a": "aac"}.get(path.suffix):
                encode(path, waveform, 22050, codec)
            else:
                soundfile.write(path, waveform, 22050)
    Path("song.mp3").write_bytes(Path("new/électro/un é.mp3").read_bytes())

    for words in commands_in(PAGES[0]):
        if words[0] not in ("head", "serve"):
            processes.genre_ray(*words, env=head.environment)
    labels = pd.read_csv("labels.csv")
    assert labels["label"].tolist() == [track.split("/")[0] for track in labels["id"]]

    names = {}
    for page in ("prediction.md", "formats.md", "library.md"):
        for example in re.findall(
            "```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S
        ):
            exec(example, names)
    assert names["prediction"].label == "électro"
    assert len(names["frames"]) == len(names["table"])
