import gzip
import json
import random
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from genre_ray import Cataloguing, GenreRayError, read_catalog, storage
from genre_ray.corpus import web
from genre_ray.corpus.locations import check_locations
from tests.libraries import column

KEY = "client-key-1234"


class Replay(BaseHTTPRequestHandler):
    """Jamendo's API as its documents and recorded replies describe it."""

    def do_GET(self):
        path, query = urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))
        self.server.requests.append((time.monotonic(), path))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault in (429, 503) or query.get("id") == "2":
            return self.send_error(fault or 404)
        if path in self.server.broken:
            return self.send_error(self.server.broken[path])
        body = self.server.files.get(path, b"audio")
        if not path.startswith("/download") and query.get("client_id") != KEY:
            fault = 5
        if fault or path == "/tracks":
            first = int(query.get("offset", 0))
            results = [] if fault else self.server.records[first : first + int(query["limit"])]
            code = 0 if fault in (None, "empty") else fault
            headers = {"code": code, "error_message": f"no {query.get('client_id')}"}
            if query.get("fullcount") == "true" and self.server.counts:
                headers["results_fullcount"] = 0 if fault else len(self.server.records)
            body = json.dumps({"headers": headers, "results": results}).encode()
        if self.server.ranges and "Range" in self.headers:
            start, end = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{end}/{len(body)}")
            body = body[start : end + 1]
        else:
            self.send_response(200)
        self.end_headers()
        self.server.sent += len(body)
        return self.wfile.write(body)


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("JAMENDO_CLIENT_ID", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Replay) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.faults, server.requests, server.files, server.broken = [], [], {}, {}
        server.counts, server.ranges, server.sent = True, True, 0
        server.records = [
            {
                "id": str(number),
                "artist_name": "TriFace",
                "audiodownload_allowed": number != 1,
                "audiodownload": f"{server.url}/download/{number}/mp32/" if number != 1 else "",
                "musicinfo": {"tags": {"genres": ["rock"] if number % 2 else ["rock", "pop"]}},
            }
            for number in range(450)
        ]
        server.read = lambda source="jamendo:", **options: read_catalog(
            source, Cataloguing(**{"jamendo_url": server.url, "requests_per_second": 100} | options)
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def dump(tracks):
    albums = "".join(
        f"<album><name>b</name><id3genre>{album}</id3genre><Tracks><track><id>{number}</id>"
        f"<id3genre>{genre}</id3genre><Tags><tag><idstr>{tag}</idstr></tag></Tags></track></Tracks></album>"
        for number, (album, genre, tag) in enumerate(tracks)
    )
    artist = f"<artist><name>é</name><Albums>{albums}</Albums></artist>"
    return f"<JamendoData><Artists>{artist}</Artists></JamendoData>".encode()


def test_paging_outwaits_limits_and_honours_permission(api, said):
    api.faults = [None, 6, 429, 503]
    catalog = api.read()
    assert catalog["id"].to_pylist() == [str(number) for number in range(450) if number != 1]
    assert Counter(catalog["genre"].to_pylist()) == {"rock": 224, None: 225}
    assert said[0] == "1 tracks may not be downloaded and are left out"


def test_an_error_inside_http_200_is_an_error_and_hides_the_key(api):
    api.faults = [None, 11]
    with pytest.raises(GenreRayError, match="code 11") as caught:
        api.read()
    assert KEY not in str(caught.value)


def test_recorded_replies(api, shared):
    api.records = list(
        json.loads((shared / "jamendo" / "api-track-records.json").read_text()).values()
    )
    assert len(api.read()) == 199
    assert read_catalog(shared / "jamendo" / "dump-excerpt.xml")["genre"].to_pylist() == [
        "punk",
        "alternativerock",
    ]


def test_fetching_is_polite_and_resumes(api, place):
    api.read(limit=3, fetch=place)
    api.requests.clear()
    catalog = api.read(limit=6, fetch=place, requests_per_second=10)
    times = [when for when, path in api.requests if path.startswith("/download")]
    assert len(times) == 3
    assert times[-1] - times[0] > 0.15
    assert {storage.read(location) for location in catalog["location"].to_pylist()} == {b"audio"}


def test_dump_tracks_are_fetched_only_if_jamendo_still_allows_it(api, tmp_path):
    (tmp_path / "dump.xml").write_bytes(dump([(0, 0, "")] * 4))
    catalog = api.read(tmp_path / "dump.xml", fetch=f"{tmp_path}/audio")
    assert catalog["id"].to_pylist() == ["0", "1", "3"]
    assert KEY not in str(catalog.to_pylist())


def test_the_papers_selection_relaxes_only_under_the_quota(tmp_path, said):
    blues = [(0, 0, "blues"), (0, 0, "sad"), (17, 0, "blues"), (17, 0, "")]
    rock = [(17, 17, "rock")] * 20 + [(17, 17, "pop")] * 5
    (tmp_path / "dump.xml.gz").write_bytes(gzip.compress(dump([*blues, *rock, (43, 43, "rock")])))
    first, again, other = (
        read_catalog(tmp_path / "dump.xml.gz", Cataloguing(select="paper", quota=3, seed=seed))
        for seed in (0, 0, 1)
    )
    counts = Counter(zip(first["genre"].to_pylist(), first["tier"].to_pylist(), strict=True))
    assert counts == {("blues", "1"): 1, ("blues", "2"): 1, ("blues", "3"): 1, ("rock", "1"): 3}
    assert first == again != other
    assert "  blues: 3 (tier 1: 1, tier 2: 1, tier 3: 1)" in said


def test_half_a_dump_is_refused(tmp_path):
    (tmp_path / "dump.xml.gz").write_bytes(gzip.compress(dump([(0, 0, "")] * 50))[:-20])
    with pytest.raises(GenreRayError, match="not a whole Jamendo dump"):
        read_catalog(tmp_path / "dump.xml.gz")


@pytest.mark.parametrize("counts", [True, False])
@pytest.mark.parametrize("faults", [["empty"], [None, None, "empty"], [None, *["empty"] * 3]])
def test_an_empty_page_is_not_the_end(api, faults, counts):
    api.faults, api.counts = list(faults), counts
    assert len(api.read()) == 449


@pytest.mark.parametrize("counts", [True, False])
def test_a_listing_of_whole_pages_ends(api, counts):
    api.records, api.counts = api.records[:400], counts
    assert len(api.read()) == 399


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(web, "_LONGEST_WAIT_SECONDS", 0)


def test_a_listing_that_stays_short_of_its_count_is_an_error(api, impatient):
    api.faults = [None, None, *["empty"] * 20]
    with pytest.raises(GenreRayError, match="has 450 tracks, but stopped listing at 400"):
        api.read()


def test_the_api_gives_every_family_of_tags(api, said):
    api.records[0]["musicinfo"]["tags"] |= {"instruments": ["piano"], "vartags": ["sad"]}
    catalog = api.read(limit=1)
    assert column(catalog, "tags") == [["rock", "pop", "instrument---piano", "mood/theme---sad"]]
    check_locations(catalog)
    assert "1 track not downloaded" in said[-1]


def test_ids_that_keep_failing_block_nothing_and_are_tried_again(api, tmp_path, said, impatient):
    api.broken = {f"/download/{n}/mp32/": 500 for n in (2, 3, 4, 5)} | {"/download/6/mp32/": 502}
    api.files = {"/download/7/mp32/": b'{"headers": {"code": 6}}'}
    assert column(api.read(limit=8, fetch=str(tmp_path)), "id") == ["0", "8"]
    assert any("Left out 6 tracks" in line and "HTTP 500" in line for line in said)
    api.broken, api.files = {}, {}
    assert len(api.read(limit=8, fetch=str(tmp_path))) == 8


def test_an_outage_stops_a_download(api, tmp_path, impatient):
    api.broken = {f"/download/{n}/mp32/": 503 for n in range(2, 9)}
    with pytest.raises(GenreRayError, match="keeps failing"):
        api.read(limit=8, fetch=str(tmp_path))


def fetched(api, tmp_path, song, folder):
    (tmp_path / "t.csv").write_text(f"id,url\n1,{api.url}/download/{song}.mp3")
    return column(api.read(tmp_path / "t.csv", fetch=folder), "location")[0]


def test_tables_that_share_an_id_keep_their_own_audio(api, tmp_path, place):
    api.files = {"/download/a.mp3": b"first", "/download/b.mp3": b"second"}
    for _ in range(2):
        found = [fetched(api, tmp_path, song, f"{place}/audio") for song in "ab"]
        assert list(map(storage.read, found)) == [b"first", b"second"]
    assert found[0] == f"{place}/audio/1.mp3"
    assert len(api.requests) == 2


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("silent", [True, False])
def test_a_download_with_no_record_is_kept_for_its_own_url_only(api, tmp_path, ranges, silent):
    noise = random.Random(0).randbytes
    songs = {song: noise(1000) + (bytes if silent else noise)(1 << 20) for song in "ab"}
    api.files = {f"/download/{song}.mp3": content for song, content in songs.items()}
    api.ranges, old = ranges, tmp_path / "audio" / "1.mp3"
    storage.write(str(old), songs["a"])
    written = old.stat().st_mtime_ns
    assert storage.read(fetched(api, tmp_path, "b", str(old.parent))) == songs["b"]
    api.sent = 0
    assert fetched(api, tmp_path, "a", str(old.parent)) == str(old)
    assert (api.sent < len(songs["a"]) / 2) == (ranges and not silent)
    api.requests.clear()
    assert fetched(api, tmp_path, "a", str(old.parent)) == str(old)
    assert (api.requests, old.stat().st_mtime_ns) == ([], written)
