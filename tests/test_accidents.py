import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import genre_ray
from genre_ray import Splitting, Training
from genre_ray.classifiers.multi_label import MultiLabel
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.evaluation.accidents import accidents
from genre_ray.evaluation.splits import Fold
from genre_ray.features.feature_set import RECORD_SCHEMA, FeatureSet
from tests.signals import chirp, encode

USUAL = {"sample_rate": 44100, "codec": "mp3", "bit_rate": 128000, "seconds": 30.0}
COUNT = 200
HALVES = np.arange(COUNT) % 2
SVM = Training(method="scattering-svm")


def found(changes, targets=HALVES, task=None, groups=None, durations=(None,) * COUNT):
    """On five folds. A change of None makes a track's properties unknown."""
    rows = [change if change is None else USUAL | change for change in changes]
    properties = pa.array(rows, RECORD_SCHEMA.field("file_properties").type)
    tracks = pa.table({"file_properties": properties, "duration": pa.array(durations, "float64")})
    groups = np.arange(COUNT) if groups is None else groups
    data = SimpleNamespace(
        tracks=tracks, task=task or SingleLabel(["a", "b"]), targets=targets, groups=groups
    )
    fold = groups // 2 % 5
    folds = [Fold(np.flatnonzero(fold != n), None, np.flatnonzero(fold == n)) for n in range(5)]
    return accidents(data, folds)


@pytest.mark.parametrize(
    "change", [{"sample_rate": 16000}, {"codec": "aac"}, {"bit_rate": 64000}, {"seconds": 10.0}]
)
def test_the_property_that_gives_the_label_away_is_named(change):
    record, (note,) = found([change if target else {} for target in HALVES])
    expected = dict.fromkeys(USUAL, 0.5) | dict.fromkeys(change, 1)
    assert {name: record[name] for name in USUAL} == expected
    assert record["above_chance"] == [*change, "together"]
    assert "alone scores 100.0%, where guessing gets 50.0%" in note


def test_a_part_of_a_file_has_its_own_length():
    record, _ = found([{}] * COUNT, durations=[5 if target else None for target in HALVES])
    assert record["seconds"] == 1


def test_a_partial_giveaway_scores_its_share():
    record, _ = found([{"codec": "aac"} if n % 2 and n < 100 else {} for n in range(COUNT)])
    assert record["codec"] == 0.75


def test_properties_can_tell_together_what_none_tells_alone():
    first, second = np.random.default_rng(0).integers(2, size=(2, COUNT))
    changes = [
        {"sample_rate": [16000, 48000][a], "codec": ["aac", "opus"][b]}
        for a, b in zip(first, second, strict=True)
    ]
    record, (note,) = found(changes, first ^ second)
    assert (record["together"], record["above_chance"]) == (1, ["together"])
    assert "alone" not in note


def test_properties_unrelated_to_the_label_seldom_warn():
    def warns(random):
        changes = [
            {"sample_rate": int(random.choice([22050, 44100])), "seconds": random.uniform(60, 600)}
            for _ in range(COUNT)
        ]
        return bool(found(changes)[1])

    assert sum(warns(np.random.default_rng(seed)) for seed in range(40)) <= 1


def test_what_only_names_an_artist_does_not_predict_new_artists():
    artists = np.arange(COUNT) // 10
    changes = [{"sample_rate": 8000 + int(artist)} for artist in artists]
    record, notes = found(changes, artists % 2, groups=artists)
    assert (record["sample_rate"], notes) == (0.5, [])


@pytest.mark.parametrize("codec", ["flac", "vorbis"])
def test_a_bit_rate_that_follows_the_music_is_no_accident(codec):
    rates = np.random.default_rng(0).uniform(100_000, 200_000, COUNT) * (1 + HALVES)
    record, notes = found([{"codec": codec, "bit_rate": int(rate)} for rate in rates])
    assert (record["bit_rate"], notes) == (0.5, [])


def test_unknown_properties_take_no_part():
    changes = [None if n < 100 else {"codec": "ab"[n % 2], "bit_rate": None} for n in range(COUNT)]
    record, _ = found(changes)
    assert (record["tracks"], record["codec"]) == (100, 1)
    assert found([None] * COUNT) == (None, [])


def test_any_task_is_scored_by_its_own_merit():
    tags = np.stack([HALVES, np.arange(COUNT) // 100], axis=1).astype(bool)
    task = MultiLabel(["by codec", "not"])
    record, (note,) = found([{"codec": "ab"[target]} for target in HALVES], tags, task)
    assert (record["guessing"], record["codec"]) == (0.5, pytest.approx((1 + 0.5) / 2))
    assert "codec alone scores 0.750" in note


def test_the_index_records_the_file_and_not_the_excerpt(tmp_path):
    (tmp_path / "audio").mkdir()
    encode(tmp_path / "audio/a.mp3", chirp(9, 32000), 32000, "libmp3lame", bit_rate=96000)
    soundfile.write(tmp_path / "audio/b.wav", chirp(1, 8000), 8000)
    settings = genre_ray.Extraction(offset=1, duration=2)
    features = genre_ray.extract(tmp_path / "audio", out=tmp_path / "set", extraction=settings)
    assert [[*each.values()] for each in features.index["file_properties"].to_pylist()] == [
        [32000, "mp3", 96000, pytest.approx(9, abs=0.1)],
        [8000, "pcm_s16le", 16 * 8000, 1],
    ]


def test_the_report_tells_of_a_class_at_another_sample_rate(tmp_path):
    for number in range(24):
        genre, rate = [("jazz", 16000), ("rock", 44100)][number % 2]
        path = tmp_path / f"audio/{genre}/{number}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.random.default_rng(number).uniform(-0.3, 0.3, rate), rate)
    genre_ray.evaluate(tmp_path / "audio", out=tmp_path / "out", training=SVM)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["accidents"]["above_chance"] == ["sample_rate", "together"]
    assert "sample rate alone scores 100.0%" in (tmp_path / "out/report.html").read_text()


def test_a_version_1_set_is_evaluated_and_keeps_a_column_of_that_name(tmp_path):
    root = Path(shutil.copytree(Path(__file__).parent / "released/1/features", tmp_path / "set"))
    index = pq.read_table(root / "index.parquet")
    own = index.append_column("file_properties", pa.repeat("mine", len(index)))
    pq.write_table(own, root / "index.parquet")
    assert FeatureSet.open(root).index["catalog_file_properties"].to_pylist() == ["mine"] * 8
    folds = Splitting(folds=2)
    metrics = genre_ray.evaluate(root, out=tmp_path / "out", training=SVM, splitting=folds)
    assert metrics["accidents"] is None
    assert "does not record" in (tmp_path / "out/report.html").read_text()
