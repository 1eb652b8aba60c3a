import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

import genre_ray
from genre_ray import GenreRayError, Judging, Resources
from genre_ray.evaluation.timelines import picture
from genre_ray.execution import data
from genre_ray.inference.predictions import Moment, Prediction, Timeline
from genre_ray.inference.segments import segments_of
from genre_ray.workflows.synthetic import compose

RATE = 22050


def played(*parts):
    return np.concatenate(
        [
            compose(style, artist=1, piece=9, seconds=seconds) if style else [0] * RATE * seconds
            for style, seconds in parts
        ]
    )


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    folder = tmp_path_factory.mktemp("album")
    soundfile.write(folder / "mix.wav", played(("ambient", 40), ("techno", 40), (None, 5)), RATE)
    # Its usual excerpt, from 0:30, is unlike the rest.
    odd = played(("techno", 30), ("ambient", 30), ("techno", 65))
    soundfile.write(folder / "$odd^$.wav", odd, RATE)
    (folder / "broken.mp3").write_text("no audio")
    return folder


@pytest.fixture(scope="module")
def model(finished_run):
    return genre_ray.load_model(finished_run)


def test_more_of_a_song_outvotes_an_odd_excerpt_even_with_a_cache(command, finished_run, album):
    words = ["predict", finished_run, album / "$odd^$.wav", "--json", "--cache", "cache"]
    options = [[], ["--excerpts", 4], ["--whole"]]
    labels = [json.loads(command(*words, *each).out)["label"] for each in options]
    assert labels == ["ambient", "techno", "techno"]
    assert "cannot go with" in command(*words, "--excerpts", 2, "--whole", status=1).err


def test_the_whole_of_a_short_clip_is_its_excerpt(model, music):
    assert model.predict(music, Judging(whole=True))[:3] == model.predict(music)[:3]


def test_a_folders_timelines_follow_its_songs(command, finished_run, model, album, tmp_path):
    command("predict", finished_run, album, "--plot", "all.png", "--out", "steps.csv")
    tracks = dict(list(pd.read_csv("steps.csv").groupby("id")))
    mix = tracks["mix.wav"].reset_index()
    assert mix["start"].tolist() == list(range(0, 85, 5))
    assert mix["end"].tolist() == list(range(5, 90, 5))
    assert mix["label"][[2, 11]].tolist() == ["ambient", "techno"]
    assert mix["outcome"].tolist() == ["ok"] * 16 + ["silent"]
    assert mix.groupby("segment")["segment_label"].first()[:2].tolist() == ["ambient", "techno"]
    assert set(tracks["$odd^$.wav"]["overall_label"]) == {"techno"}
    assert tracks["broken.mp3"]["outcome"].tolist() == ["unreadable"]
    assert imread(tmp_path / "all.png").shape[0] > 600  # two panels

    timeline = model.timeline(album / "mix.wav")
    likeliest = [max(step.prediction.probabilities.values(), default=np.nan) for step in timeline]
    np.testing.assert_allclose(mix["probability_1"], likeliest, atol=1e-5)
    (whole,) = model.predict(album / "mix.wav", Judging(whole=True))
    assert (timeline.overall.label, timeline.overall.outcome) == (whole.label, "ok")
    assert timeline.overall.probabilities == pytest.approx(whole.probabilities, abs=1e-5)


def test_segments_on_screen_and_from_a_cache(command, finished_run, album, tmp_path, monkeypatch):
    printed = command("predict", finished_run, album, "--timeline", "--cache", "cache").out
    assert "$odd^$.wav: techno overall" in printed and "broken.mp3: unreadable" in printed
    monkeypatch.setattr(data._Job, "run", None)  # nothing is left to compute
    (tmp_path / "mix.csv").write_text(f"id,path\nmix.wav,{album}/mix.wav\n")
    resources = Resources(cache=str(tmp_path / "cache"))
    rows = genre_ray.predict(finished_run, "mix.csv", segments=True, resources=resources)
    assert rows["label"].to_pylist() == ["ambient", "techno", None]
    assert rows["end"].to_pylist() == [pytest.approx(40, abs=10), 80, 85]


def test_times_are_the_files_where_a_catalogue_names_a_part(model, album, tmp_path):
    (tmp_path / "part.csv").write_text(f"path,offset,duration\n{album}/mix.wav,50,12\n")
    ((start, end, found),) = model.timeline(tmp_path / "part.csv").segments
    assert (start, end, found.label) == (50, 62, "techno")


def test_what_cannot_be_done_is_refused_first(finished_run, model, music, album, tmp_path):
    with pytest.raises(GenreRayError, match="at most 20 tracks, not 48"):
        genre_ray.predict(finished_run, music, plot=str(tmp_path / "all.png"))
    with pytest.raises(GenreRayError, match="has 3 tracks"):
        model.timeline(album)
    with pytest.raises(GenreRayError, match="step_seconds is 0"):
        model.timeline(album / "mix.wav", step_seconds=0)


def judged(shares):
    return Prediction("", "abc"[np.argmax(shares)], dict(zip("abc", shares, strict=True)))


def steps_of(rows):
    silent = Prediction("", None, {}, "silent")
    return [Moment(5 * n, 5 * n + 5, judged(row) if row else silent) for n, row in enumerate(rows)]


def test_a_waver_joins_the_nearer_neighbour_but_never_crosses_silence():
    rows = [(1, 0, 0)] * 3 + [(0, 0.4, 0.6)] + [(0, 1, 0)] * 3 + [None, (0, 0, 1)]
    found = segments_of(steps_of(rows), list("abc"), judged)
    assert [(end, p.label) for _, end, p in found] == [(15, "a"), (35, "b"), (40, None), (45, "c")]
    assert found[1].prediction.probabilities == pytest.approx({"a": 0, "b": 0.85, "c": 0.15})


@given(st.lists(st.none() | st.tuples(*[st.floats(0, 1)] * 3), min_size=1, max_size=40))
def test_segments_tile_the_track_differ_and_hold_their_steps_mean(rows):
    found = segments_of(steps_of(rows), list("abc"), judged)
    assert (found[0].start, found[-1].end) == (0, 5 * len(rows))
    for first, second in pairwise(found):
        assert first.end == second.start and first.prediction.label != second.prediction.label
        if first.prediction.label and second.prediction.label:
            assert min(first.end - first.start, second.end - second.start) >= 15
    for start, end, prediction in found:
        own = rows[start // 5 : end // 5]
        assert {row is None for row in own} == {prediction.label is None}
        if prediction.label:
            assert [*prediction.probabilities.values()] == pytest.approx(np.mean(own, 0))


def test_a_picture_takes_any_number_of_classes_and_any_names():
    classes = [f"_$x^{{$ {number}" * 9 for number in range(200)]
    found = Prediction("$a_$", classes[0], dict.fromkeys(classes, 1 / 200))
    steps = [Moment(0, 5, found)]
    assert picture([Timeline(steps, steps, found)], classes).startswith(b"\x89PNG")
