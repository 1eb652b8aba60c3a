import io
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import length_hint

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genre_ray import GenreRayError, load_audio, storage
from genre_ray.storage import outputs
from genre_ray.storage.reading_ahead import read_ahead
from tests.processes import genre_ray
from tests.s3_proxy import behind_proxy
from tests.s3_server import SECRET
from tests.signals import chirp, encode


def test_files_round_trip_and_list(place):
    names = ["a/é +%#?.mp3", "a/b/c.wav", "a-b.wav"]
    for name in [*names, "a/.hidden", ".git/x"]:
        storage.write(f"{place}/{name}", name.encode())
    assert {f.uri: f.size for f in storage.walk(place)} == {
        f"{place}/{n}": len(n.encode()) for n in names
    }
    assert storage.read(f"{place}/{names[0]}") == names[0].encode()
    assert not storage.is_file(f"{place}/a")
    wanted = [f"{place}/{name}" for name in [*names, "a/absent"]]
    assert storage.describe(wanted).keys() == set(wanted[:-1])
    with pytest.raises(FileNotFoundError):
        storage.read(wanted[-1])


def test_one_of_many_racing_writers_wins(place):
    def race(number):
        storage.write_if_absent(f"{place}/claim", bytes([number]))
        return storage.read(f"{place}/claim")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(race, range(8)))) == 1


@pytest.mark.parametrize("size", [0, 1000, 2_500_000])
def test_reads_give_the_bytes_at_any_position(place, size):
    content = np.random.default_rng(0).bytes(size)
    storage.write(f"{place}/big", content)
    numbers = st.integers(0, size + 10)

    @given(numbers, st.lists(st.tuples(numbers, numbers), min_size=1, max_size=6))
    def check(ahead, reads):
        with storage.open_file(f"{place}/big", ahead=ahead) as file:
            for start, count in reads:
                file.seek(start)
                assert file.read(count) == content[start : start + count]
            assert file.seek(0, io.SEEK_END) == size

    check()


def test_reading_ahead_overlaps_keeps_the_order_and_is_bounded():
    together, names = threading.Barrier(3, timeout=30), iter(range(9))

    def read(name):
        together.wait()
        return -name

    contents = read_ahead(read, names, 3)
    assert next(contents) == 0
    assert length_hint(names) == 5
    assert list(contents) == [-name for name in range(1, 9)]


@pytest.mark.slow
def test_listings_span_pages(prefix):
    uris = [f"{prefix}/{number % 3}/{number}.mp3" for number in range(1100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda uri: storage.write(uri, b"x"), uris))
    assert sorted(file.uri for file in storage.walk(prefix)) == sorted(uris)
    for wanted in (uris, uris[::97], uris[:1]):
        assert storage.describe(wanted).keys() == set(wanted)


def test_a_folder_of_other_files_is_never_claimed(place):
    storage.write(f"{place}/mine/thesis.txt", b"years of work")
    with pytest.raises(GenreRayError, match="did not write"):
        outputs.claim(f"{place}/mine", "extract")
    outputs.claim(f"{place}/new", "extract")
    with pytest.raises(GenreRayError, match="output of `extract`"):
        outputs.claim(f"{place}/new", "pretrain")


def test_503s_and_dropped_connections_are_outwaited(s3, prefix, tmp_path, monkeypatch):
    song = encode(tmp_path / "song.wav", chirp(60, 44100), 44100, "pcm_s16le")  # three ranges
    storage.write(f"{prefix}/song.wav", song.read_bytes())
    busy = (503, "SlowDown")
    faults = iter([busy, busy, "drop", "drop", None, "cut", None, None, busy, busy])

    with behind_proxy(s3, lambda request: next(faults, None), monkeypatch):
        np.testing.assert_array_equal(load_audio(f"{prefix}/song.wav"), load_audio(song))
    assert next(faults, "all used") == "all used"


def test_wrong_access_fails_before_work_and_shows_no_secret(s3, music):
    cases = [
        ("s3://no-such-bucket/out", {}, "does not exist"),
        (f"s3://test:{SECRET}@music/out", {}, "use AWS variables"),
        ("s3://music/out", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "credentials"),
    ]
    if s3.is_seaweed:  # moto takes any key
        cases.append(("s3://music/out", {"AWS_SECRET_ACCESS_KEY": SECRET + "!"}, "credentials"))
    for out, env, cause in cases:
        (line,) = genre_ray("extract", music, "--out", out, env=env, status=1).stderr.splitlines()
        assert cause in line
        assert SECRET not in line
