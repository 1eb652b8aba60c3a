"""Files as people have them: other containers, joined and tagged files, silence and phase."""

import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import Extraction, load_audio, read_catalog
from genre_ray.corpus.audio import Excerpt, decode
from genre_ray.corpus.decoder import idle_decoder
from genre_ray.corpus.metadata import read_metadata
from genre_ray.corpus.silence import most_audible
from genre_ray.features.tracks import decoded, requests_for
from tests.signals import chirp, encode

RATE = 22050


def tone(seconds, rate, hertz=440):
    return (0.4 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype("f4")


def assert_is_tone(waveform, seconds):
    assert len(waveform) / RATE == pytest.approx(seconds, abs=0.1)
    power = np.abs(np.fft.rfft(waveform)) ** 2
    hertz = np.fft.rfftfreq(len(waveform), 1 / RATE)
    assert power[abs(hertz - 440) < 30].sum() > 0.95 * power.sum()
    assert waveform.std() == pytest.approx(0.4 / 2**0.5, rel=0.1)


def assert_excerpts_are_slices(path, offsets=(3.3, 5, 7, 9)):
    whole = load_audio(path)
    for offset in offsets:
        expected = whole[round(offset * RATE) :][: 2 * RATE]
        np.testing.assert_allclose(load_audio(path, offset=offset, duration=2), expected, atol=1e-5)


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def tracks_in(source, **options):
    requests = [*requests_for(read_catalog(source)).values()]
    with idle_decoder() as decoder:
        return list(decoded(requests, Extraction(**options), decoder))


@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [
        ("a.ac3", "ac3", None),
        ("a.eac3", "eac3", None),
        ("a.tta", "tta", None),
        ("a.voc", "pcm_s16le", None),
        ("a.rm", "ac3", None),
        ("a.avi", "libmp3lame", "mpeg4"),
        ("a.flv", "libmp3lame", "flv"),
        ("a.ts", "mp2", "mpeg2video"),
        ("a.mpg", "mp2", "mpeg1video"),
        ("a.mp4", "aac", "mpeg4"),
    ],
)
def test_other_containers_are_read(tmp_path, name, codec, video):
    path = encode(tmp_path / name, tone(2, 44100), 44100, codec, video=video)
    audio = decode(Excerpt(str(path), 0, None))
    assert_is_tone(audio.waveform, 2)
    assert audio.warnings == []


def test_dsf_is_read(tmp_path):
    rate, block = 2822400, 4096
    # First-order delta-sigma: a bit is set whenever the running sum passes a whole number.
    sums = np.floor(np.cumsum((tone(0.5, rate) + 1) / 2, dtype=float))
    bits = np.packbits(np.diff(sums, prepend=0).astype(bool), bitorder="little")
    data = bits[: len(bits) // block * block].tobytes()
    (tmp_path / "a.dsf").write_bytes(
        struct.pack("<4s3Q", b"DSD ", 28, 92 + len(data), 0)
        + struct.pack("<4sQ6IQ2I", b"fmt ", 52, 1, 0, 1, 1, rate, 1, 8 * len(data), block, 0)
        + struct.pack("<4sQ", b"data", 12 + len(data))
        + data
    )
    assert_is_tone(load_audio(tmp_path / "a.dsf"), 0.5)


def id3_tag(padding):
    content = b"TPE1" + struct.pack(">IH", 6, 0) + b"\0Bj\xf6rk" + bytes(padding)
    return b"ID3\3\0\0" + bytes(len(content) >> shift & 127 for shift in (21, 14, 7, 0)) + content


@pytest.mark.parametrize("paddings", [[100], [1_100_000], [100, 1_100_000]])
@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("flac", "flac"),
        ("wav", "pcm_s16le"),
        ("m4a", "aac"),
        ("aac", "aac"),
        ("opus", "libopus"),
        ("mp3", "libmp3lame"),
    ],
)
def test_id3_tags_of_any_size_change_no_sample(tmp_path, suffix, codec, paddings):
    plain = encode(tmp_path / f"a.{suffix}", chirp(6, 16000), 16000, codec)
    tagged = tmp_path / "tagged"
    tagged.write_bytes(b"".join(map(id3_tag, paddings)) + plain.read_bytes())
    np.testing.assert_array_equal(load_audio(tagged), load_audio(plain))
    assert_excerpts_are_slices(tagged, [3.5])
    assert read_metadata(str(tagged)) == {"artist": "Björk"}


@pytest.fixture(scope="module")
def links(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    noise = np.random.default_rng(0).normal(0, 0.1, (4 * 44100, 2))  # longer than FFmpeg's reads
    soundfile.write(folder / "poor.ogg", noise[:88200, 0], 44100, compression_level=0.9)
    soundfile.write(folder / "rich.ogg", noise, 44100, compression_level=0.1)
    soundfile.write(folder / "slow.ogg", noise[:48000], 16000)
    encode(folder / "opus.ogg", chirp(2, 48000), 48000, "libopus")
    encode(folder / "flac.ogg", chirp(1, 32000), 32000, "flac")
    return folder


def test_a_chained_ogg_is_its_links_one_after_another(links, tmp_path):
    alone = {path: load_audio(path) for path in sorted(links.iterdir())}

    @given(st.lists(st.sampled_from([*alone]), min_size=2, max_size=3))
    def check(parts):
        audio = decode(Excerpt(str(joined(tmp_path / "chain.ogg", *parts)), 0, None))
        expected = np.concatenate([alone[part] for part in parts])
        # Links of one layout share a resampler, which blurs their seam.
        seams = np.cumsum([len(alone[part]) for part in parts])
        away = abs(np.arange(len(expected))[:, None] - seams).min(1) > 200
        np.testing.assert_allclose(audio.waveform[away], expected[away], atol=1e-4)
        assert audio.warnings == []

    check()
    names = ["rich", "slow", "poor", "rich"]
    assert_excerpts_are_slices(joined(tmp_path / "b.ogg", *(links / f"{n}.ogg" for n in names)))


def test_a_damaged_link_costs_only_itself(links, tmp_path):
    (tmp_path / "stub").write_bytes((links / "rich.ogg").read_bytes()[:300])
    parts = links / "poor.ogg", tmp_path / "stub", links / "slow.ogg"
    audio = decode(Excerpt(str(joined(tmp_path / "chain.ogg", *parts)), 0, None))
    assert len(audio.waveform) == 5 * RATE
    assert audio.warnings[0].startswith("damaged")


@pytest.mark.parametrize("second_rate", [44100, 32000])
@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("aac", "aac")])
def test_an_excerpt_of_joined_files_is_a_slice_of_the_whole(tmp_path, suffix, codec, second_rate):
    first = encode(tmp_path / f"1.{suffix}", chirp(4, 44100), 44100, codec)
    second = encode(tmp_path / f"2.{suffix}", chirp(8, second_rate), second_rate, codec)
    path = joined(tmp_path / "joined", first, second)
    assert_excerpts_are_slices(path)
    assert "truncated" not in str(decode(Excerpt(str(path), 0, None)).warnings)


@pytest.mark.parametrize("damage", ["hole", "bytes"])
@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("flac", "flac")])
def test_damage_before_an_excerpt_does_not_shift_it(tmp_path, suffix, codec, damage):
    path = encode(tmp_path / f"a.{suffix}", chirp(12, 44100), 44100, codec)
    content, random = np.fromfile(path, np.uint8), np.random.default_rng(0)
    start = len(content) // 10
    if damage == "hole":
        content = np.delete(content, slice(start, start + 3000))
    else:
        content[random.integers(start, 2 * start, 400)] = random.integers(256, size=400)
    content.tofile(path)
    assert_excerpts_are_slices(path, [5, 8])


@pytest.mark.parametrize(("suffix", "codec"), [("flac", "flac"), ("mp3", "libmp3lame")])
@pytest.mark.parametrize("right", [-1, -0.9])
def test_channels_that_cancel_are_mixed_as_if_wired_rightly(tmp_path, suffix, codec, right):
    gains = np.array([[1], [right]], np.float32)
    path = encode(tmp_path / f"a.{suffix}", gains * chirp(2, 44100), 44100, codec)
    ((record, (waveform,), _),) = tracks_in(path)
    assert record.detail.startswith("out of phase")
    error = waveform[: 2 * RATE] - abs(gains).mean() * chirp(2, RATE)
    assert error.std() < 0.02


def test_wide_or_one_sided_stereo_is_a_plain_mean(tmp_path):
    for right in (-0.5, 0):
        soundfile.write(tmp_path / "a.wav", chirp(1, RATE)[:, None] * [1, right], RATE, "FLOAT")
        expected = (1 + right) / 2 * chirp(1, RATE)
        np.testing.assert_allclose(load_audio(tmp_path / "a.wav"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("sound", "options", "starts"),
    [
        ((0, 5), {"offset": 6, "duration": 3}, [2]),
        ((0, 6.2), {"offset": 6, "duration": 3}, [3.2]),  # a note's end is not the music
        ((14, 20), {"offset": 6, "duration": 3}, [14]),
        ((19, 20), {"offset": 6, "duration": 3}, [17]),
        ((0, 2), {"excerpts": 2, "duration": 2}, [0]),
    ],
)
def test_a_silent_excerpt_moves_to_the_music_and_says_so(tmp_path, sound, options, starts):
    waveform, audible = np.zeros(20 * RATE, "f4"), slice(*(round(t * RATE) for t in sound))
    waveform[audible] = chirp(20, RATE)[audible]
    soundfile.write(tmp_path / "a.wav", waveform, RATE, "FLOAT")
    ((record, (excerpt,), _),) = tracks_in(tmp_path / "a.wav", **options)
    assert record.starts == pytest.approx(starts)
    assert record.detail.startswith("moved") and f"{starts[0]:.1f} s" in record.detail
    expected = waveform[round(starts[0] * RATE) :][: options["duration"] * RATE]
    np.testing.assert_allclose(excerpt, expected, atol=1e-6)
    assert not load_audio(tmp_path / "a.wav", offset=10, duration=1).any()


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(1, 30), st.integers(0, 30))
def test_no_excerpt_has_more_sound_than_the_most_audible(blocks, span, near):
    waveform, length = np.repeat(np.array(blocks, "f4"), 100), 100 * min(span, len(blocks))
    start = most_audible(waveform, 1000, length, 100 * near)
    most = np.convolve(waveform, np.ones(length), "valid").max()
    assert waveform[start : start + length].sum() == most


@pytest.mark.parametrize("options", [{"duration": 2}, {"whole": True}, {"excerpts": 2}])
@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("m4a", "alac")])
def test_a_catalogues_offset_must_lie_in_the_track(tmp_path, suffix, codec, options):
    encode(tmp_path / f"a.{suffix}", chirp(8, 44100), 44100, codec)
    rows = [f"a.{suffix},{offset}" for offset in (0, 7.5, 8, 9, 90000)]
    (tmp_path / "t.csv").write_text("\n".join(["path,offset", *rows]))
    records = [track.record for track in tracks_in(tmp_path / "t.csv", **options)]
    assert [record.outcome for record in records] == 2 * ["ok"] + 3 * ["past_end"]
    assert "90000 s, is past the end, at 8.0 s" in records[-1].detail


def test_a_silent_part_that_a_catalogue_names_is_not_swapped_for_another(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.append(chirp(2, RATE), np.zeros(3 * RATE)), RATE)
    (tmp_path / "t.csv").write_text("path,offset,duration\na.wav,3,1")
    assert tracks_in(tmp_path / "t.csv")[0].record.outcome == "silent"
