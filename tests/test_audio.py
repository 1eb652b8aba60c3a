import os
import signal
import threading
from contextlib import closing

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from genre_ray import Extraction, GenreRayError, load_audio, read_catalog
from genre_ray.corpus.audio import Excerpt, decode
from genre_ray.corpus.decoder import Decoder, idle_decoder
from genre_ray.corpus.metadata import read_metadata
from genre_ray.errors import BadTrackError
from genre_ray.features.tracks import decoded, requests_for
from genre_ray.inference.model import tracks_of
from tests.signals import chirp, encode

SECONDS = 14
BARE_MP3 = {"write_xing": "0", "id3v2_version": "0"}
ENCODINGS = {
    "cbr.mp3": (44100, "libmp3lame", {}),
    "vbr.mp3": (48000, "libmp3lame", {"quality": 4}),
    "headerless.mp3": (44100, "libmp3lame", {"quality": 4, "options": {"write_xing": "0"}}),
    "thin.mp3": (48000, "libmp3lame", {"bit_rate": 32000}),  # borrows from the most frames
    "aac.m4a": (44100, "aac", {}),
    "alac.m4a": (44100, "alac", {}),
    "voice.opus": (48000, "libopus", {}),
    "really-mp3.WAV": (44100, "libmp3lame", {"container": "mp3"}),
}
LOSSY = [*ENCODINGS, "low.mp3"]
LOSSLESS = {
    "u8.wav": (8000, 1, "PCM_U8"),
    "16.wav": (22050, 2, "PCM_16"),
    "24.wav": (96000, 6, "PCM_24"),
    "float.wav": (11025, 10, "DOUBLE"),
    "24.flac": (48000, 2, "PCM_24"),
    "16.aiff": (44100, 2, "PCM_16"),
    "16.au": (22050, 1, "PCM_16"),
    "vorbis.ogg": (32000, 2, "VORBIS"),
    "7.1.ogg": (8000, 8, "VORBIS"),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name, (rate, codec, options) in ENCODINGS.items():
        encode(folder / name, chirp(SECONDS, rate), rate, codec, **options)
    # FFmpeg states a wrong encoder delay in the MP3s that it writes at such rates.
    soundfile.write(folder / "low.mp3", chirp(SECONDS, 8000), 8000)
    for name, (rate, channels, subtype) in LOSSLESS.items():
        waveform = chirp(SECONDS, rate)[:, None] * np.linspace(1, 0.5, channels)
        soundfile.write(folder / name, waveform, rate, subtype)
    return folder


@pytest.mark.parametrize("name", LOSSLESS)
def test_agrees_with_libsndfile(files, name):
    channels, rate = soundfile.read(files / name, always_2d=True)
    np.testing.assert_allclose(
        load_audio(files / name), soxr.resample(channels.mean(1), rate, 22050), atol=1e-5
    )


@pytest.mark.parametrize("name", [name for name in LOSSY if name != "headerless.mp3"])
def test_lossy_files_start_where_the_original_does(files, name):
    original = chirp(SECONDS, 22050)
    assert np.corrcoef(load_audio(files / name)[: len(original)], original)[0, 1] > 0.99


@pytest.mark.parametrize("name", [*LOSSY, *LOSSLESS])
def test_an_excerpt_is_a_slice_of_the_whole(files, name):
    whole = load_audio(files / name)

    @given(st.floats(0, 20), st.floats(0.2, 16))
    def check(offset, duration):
        length = round(duration * 22050)
        start = max(0, min(round(offset * 22050), len(whole) - length))
        excerpt = load_audio(files / name, offset=offset, duration=duration)
        np.testing.assert_allclose(excerpt, whole[start : start + length], atol=1e-5)

    check()


def test_real_files_decode_and_seek_exactly(shared):
    for path in [*(shared / "formats").iterdir(), *(shared / "jamendo" / "audio").iterdir()]:
        whole, excerpt = load_audio(path), decode(Excerpt(str(path), 30, 30))
        start = round(excerpt.start_seconds * 22050)
        assert len(whole) >= 22050
        np.testing.assert_allclose(excerpt.waveform, whole[start : start + 661500], atol=1e-5)


@pytest.mark.parametrize("second", [(32000, "stereo"), (44100, "mono")])
def test_joined_mp3s_of_two_layouts_decode_in_full(tmp_path, second):
    parts = [
        encode(tmp_path / f"{n}.mp3", chirp(3, r), r, "libmp3lame", options=BARE_MP3, layout=layout)
        for n, (r, layout) in enumerate([(44100, "stereo"), second])
    ]
    (tmp_path / "joined.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(load_audio(tmp_path / "joined.mp3")) / 22050 == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_metadata_is_the_same_text_in_either_encoding(tmp_path, encoding):
    artist = "Björk’s Café"
    path = encode(tmp_path / "a.mp3", chirp(1, 44100), 44100, "libmp3lame", options=BARE_MP3)
    id3v1 = b"TAG" + bytes(30) + artist.encode(encoding).ljust(94, b"\0") + b"\xff"
    path.write_bytes(path.read_bytes() + id3v1)
    assert read_metadata(str(path)) == {"artist": artist}


def test_each_kind_of_bad_file_has_its_outcome(files, tmp_path):
    good = chirp(2, 22050)
    soundfile.write(tmp_path / "good.wav", good, 22050)
    soundfile.write(tmp_path / "silent.wav", 0 * good, 22050)
    soundfile.write(tmp_path / "blip.wav", good[:500], 22050)
    soundfile.write(tmp_path / "header.wav", good[:0], 22050)
    soundfile.write(tmp_path / "nan.wav", np.append(good, np.nan), 22050, "FLOAT")
    soundfile.write(tmp_path / "huge.wav", good * 1e30, 22050, "FLOAT")
    (tmp_path / "empty.mp3").touch()
    (tmp_path / "text.mp3").write_text("<html>Not found</html>")
    (tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile good.wav\n")
    (tmp_path / "hls.mp3").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{tmp_path}/good.wav\n#EXT-X-ENDLIST\n"
    )
    for name in ("cbr.mp3", "24.flac"):
        content = (files / name).read_bytes()
        (tmp_path / f"cut-{name}").write_bytes(content[: len(content) // 2])

    tracks = {t.record.id: t for t in tracks_of(read_catalog(tmp_path), Extraction())}
    assert {name: track.record.outcome for name, track in tracks.items()} == {
        **dict.fromkeys(["good.wav", "cut-cbr.mp3", "cut-24.flac"], "ok"),
        **dict.fromkeys(["empty.mp3", "header.wav"], "empty"),
        **dict.fromkeys(["text.mp3", "list.mp3", "hls.mp3"], "unreadable"),
        **dict.fromkeys(["nan.wav", "huge.wav"], "non_finite"),
        "silent.wav": "silent",
        "blip.wav": "too_short",
    }
    assert tracks["cut-cbr.mp3"].record.detail.startswith("truncated")
    assert tracks["cut-24.flac"].record.detail.startswith("truncated")
    assert tracks["good.wav"].record.detail is None


def test_damaged_bytes_give_audio_or_a_cause(files, tmp_path):
    random, outcomes = np.random.default_rng(0), set()
    for name in [*LOSSY, *LOSSLESS]:
        for reach in (64, 4000):
            content = np.frombuffer((files / name).read_bytes()[:60000], np.uint8).copy()
            content[random.integers(reach, size=6)] = random.integers(256, size=6)
            (tmp_path / f"{reach}-{name}").write_bytes(content.tobytes())
    for record, excerpts, _ in tracks_of(read_catalog(tmp_path), Extraction()):
        outcomes.add(record.outcome)
        assert all(np.isfinite(frames).all() for frames in excerpts)
        assert bool(excerpts) == (record.outcome == "ok")
    assert {"ok", "unreadable"} <= outcomes


@pytest.mark.parametrize(
    ("options", "starts", "frames"),
    [
        ({"offset": 5, "duration": 3}, [5], 9),
        ({"duration": 4}, [10], 11),
        ({"whole": True}, [0], 38),
        ({"excerpts": 2, "duration": 3}, [2, 9], 18),
        ({"excerpts": 5, "duration": 6}, [0.5, 7.5], 34),
    ],
)
def test_excerpt_rules(files, options, starts, frames):
    ((record, *_),) = tracks_of(read_catalog(files / "16.wav"), Extraction(**options))
    assert (record.starts, record.frames) == (pytest.approx(starts), frames)


def test_a_hung_decoder_costs_one_track(files, tmp_path):
    os.mkfifo(tmp_path / "stuck.mp3")  # opening it blocks for ever
    stuck, good = (
        Excerpt(str(tmp_path / "stuck.mp3"), 0, None),
        Excerpt(str(files / "16.wav"), 0, 1),
    )
    with closing(Decoder(timeout_seconds=1)) as decoder:
        assert len(decoder.decode(good, 10**7, [good, stuck]).waveform) == 22050
        assert len(decoder.decode(good, 10**7, [stuck]).waveform) == 22050
        with pytest.raises(BadTrackError, match="timed_out"):
            decoder.decode(stuck, 0)
        assert len(decoder.decode(good, 10**7).waveform) == 22050


def test_each_excerpt_gets_its_own_samples_whatever_was_announced(files, tmp_path):
    good = [Excerpt(str(files / "16.wav"), offset, 1) for offset in range(4)]
    excerpts = st.sampled_from([*good, Excerpt(str(tmp_path / "gone.wav"), 0, 1)])

    @settings(max_examples=6)
    @given(st.lists(excerpts, min_size=3, max_size=8), st.integers(0, 7))
    def check(announced, skipped):
        for number, excerpt in enumerate(announced):
            if number == skipped:
                continue
            if excerpt in good:
                found = decoder.decode(excerpt, 0, announced[number + 1 :])
                np.testing.assert_array_equal(found.waveform, decode(excerpt).waveform)
            else:
                with pytest.raises(BadTrackError, match="missing"):
                    decoder.decode(excerpt, 0, announced[number + 1 :])

    with closing(Decoder()) as decoder:
        check()


def test_a_decoder_is_reused_but_never_shared_or_stale(monkeypatch):
    def child():
        with idle_decoder() as decoder:
            return decoder.start().pid

    first = child()
    assert child() == first
    with idle_decoder(), idle_decoder() as other:
        assert other.start().pid != first
    if not (fork := os.fork()):
        os._exit(child() == first)
    assert os.waitpid(fork, 0)[1] == 0
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    assert child() != first


def test_a_file_that_was_announced_in_vain_is_opened_afresh(tmp_path):
    song, bad = (Excerpt(str(tmp_path / name), 0, None) for name in ("song.wav", "bad.wav"))
    (tmp_path / "bad.wav").write_text("not audio")
    soundfile.write(song.uri, chirp(1, 22050), 22050)
    with idle_decoder() as decoder, pytest.raises(BadTrackError):
        decoder.decode(bad, 0, [song])
    os.unlink(song.uri)
    soundfile.write(song.uri, chirp(2, 22050), 22050)
    with idle_decoder() as decoder:
        assert len(decoder.decode(song, 0).waveform) == 2 * 22050


@pytest.mark.parametrize(
    ("cause", "message"), [(signal.SIGSEGV, "crashed"), (signal.SIGKILL, r"deadly\.mp3.*memory")]
)
def test_only_a_second_crash_is_blamed_on_the_file(files, tmp_path, cause, message):
    os.mkfifo(tmp_path / "deadly.mp3")

    def end_twice():
        for _ in range(2):
            with open(tmp_path / "deadly.mp3", "wb"):  # which waits for the decoder to open it
                child = decoder.start()
                child.send_signal(cause)
                child.wait()

    with closing(Decoder()) as decoder:
        threading.Thread(target=end_twice, daemon=True).start()
        with pytest.raises(GenreRayError, match=message) as caught:
            decoder.decode(Excerpt(str(tmp_path / "deadly.mp3"), 0, None), 0)
        assert isinstance(caught.value, BadTrackError) == (cause == signal.SIGSEGV)
        decoder.start().kill()
        assert len(decoder.decode(Excerpt(str(files / "16.wav"), 0, 1), 0).waveform) == 22050


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_any_sample_rate_can_be_asked_for(files, rate):
    channels, own_rate = soundfile.read(files / "24.flac")
    expected = soxr.resample(channels.mean(1), own_rate, rate)[round(6.5 * rate) :][: 2 * rate]
    found = load_audio(files / "24.flac", offset=6.5, duration=2, sample_rate=rate)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_tracks_are_decoded_at_the_extractors_rate(files, monkeypatch):
    monkeypatch.setattr(type(Extraction().chosen), "sample_rate", 16000)
    requests = [*requests_for(read_catalog(files / "16.wav")).values()]
    with idle_decoder() as decoder:
        ((record, excerpts, _),) = decoded(requests, Extraction(excerpts=2, duration=3), decoder)
    assert (record.starts, [*map(len, excerpts)]) == ([2, 9], [48000, 48000])
    np.testing.assert_allclose(excerpts[1], 0.75 * chirp(12, 16000)[9 * 16000 :], atol=1e-3)


@pytest.mark.parametrize("wrong", [{"sample_rate": 0}, {"sample_rate": 44.1}, {"offset": -1}])
def test_load_audio_refuses_senseless_numbers(files, wrong):
    with pytest.raises(GenreRayError, match=f"{next(iter(wrong))} is"):
        load_audio(files / "16.wav", **wrong)


def test_load_audio_names_the_file_and_the_cause(tmp_path):
    with pytest.raises(GenreRayError, match=r"gone\.mp3 is missing"):
        load_audio(tmp_path / "gone.mp3")
