"""The service, over real sockets and in a real browser."""

import ipaddress
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import requests
import soundfile
import yaml

import genre_ray
from genre_ray import storage
from genre_ray.execution.cluster import LOOPBACK_SWITCH
from genre_ray.serving.loaded import Loaded
from genre_ray.workflows.synthetic import compose
from tests.processes import ROOT, family, submit, wait_for
from tests.s3_server import free_ports
from tests.service import Service

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="document.title=1">'
TOKEN = "a-token-of-enough-characters"


@pytest.fixture(scope="module")
def folder(music, tmp_path_factory):
    """A model and its vectors. One class and every title would be markup, if a page let them."""
    folder, table = tmp_path_factory.mktemp("served"), pd.read_csv(music)
    table = table.assign(path=f"{Path(music).parent}/" + table["path"], title=HOSTILE)
    table.replace("techno", HOSTILE).to_csv(folder / "tracks.csv", index=False)
    stored = genre_ray.extract(folder / "tracks.csv", out=folder / "features")
    training = genre_ray.Training(layers=16, epochs=2)
    genre_ray.finetune(stored.uri, out=folder / "model", training=training, score=False)
    genre_ray.embed(folder / "model", stored.uri, out=folder / "vectors.parquet")
    soundfile.write(folder / "song.flac", compose("techno", artist=9, piece=0, seconds=12), 22050)
    return folder


@pytest.fixture(scope="module")
def song(folder):
    return (folder / "song.flac").read_bytes()


@pytest.fixture(scope="module")
def service(folder):
    words = [folder / "model", "--vectors", folder / "vectors.parquet", "--replicas", 1]
    limits = ["--max-megabytes", 2, "--max-minutes", 1, "--backlog", 3]
    with Service(*words, *limits, env={LOOPBACK_SWITCH: None, "RAY_ADDRESS": None}) as running:
        yield running


def close_to(value):
    if isinstance(value, dict):
        return {key: close_to(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(close_to, value))
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


def titled(service, words):
    found = []
    for process in family(service.process):
        with suppress(psutil.Error):
            found += [process] * (words in " ".join(process.cmdline()))
    return found


def begun(service, stack, size):
    """An upload of which only the headers are sent."""
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", service.port), 30))
    request = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n"
    connection.sendall(request.encode())
    return connection


def test_it_gives_the_numbers_of_the_commands_and_of_python(service, folder, song, command):
    def printed(*words):
        return [json.loads(line) for line in command(*words, "--json").out.splitlines()]

    model, path = folder / "model", folder / "song.flac"
    (expected,) = (row | {"location": None} for row in printed("predict", model, path))
    assert expected["label"] == HOSTILE
    assert service.post("/predict?name=song.flac", song).json() == close_to(expected)
    assert service.post("/predict", files={"file": ("song.flac", song)}).json() == close_to(
        expected
    )
    steps = [row | {"location": None} for row in printed("predict", model, path, "--timeline")]
    assert service.post("/predict?name=song.flac&timeline=1", song).json()["timeline"] == close_to(
        steps
    )

    vector = service.post("/embed", song).json()
    np.testing.assert_allclose(
        vector["embedding"], genre_ray.load_model(model).embed(song)[0], atol=1e-4
    )
    near = printed("similar", folder / "vectors.parquet", path, "--top", 4)
    near = [{k: v for k, v in row.items() if k not in ("query", "location")} for row in near]
    assert service.post("/similar?top=4", song).json()["similar"] == close_to(near)

    assert service.get("/model").json()["model"] == vector["model"] == expected["model"]
    assert service.get("/health").json() == {"status": "ok", "replicas": 1}
    assert (
        'genre_ray_requests_total{path="/embed",status="200"} 1.0' in service.get("/metrics").text
    )
    assert {"/predict", "/embed", "/similar"} <= service.get("/openapi.json").json()["paths"].keys()


def test_every_port_is_on_loopback(service):
    hosts = []
    for process in family(service.process):
        with suppress(psutil.NoSuchProcess):
            hosts += [each.laddr.ip for each in process.net_connections() if not each.raddr]
    assert len(hosts) > 5
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)


def test_bad_requests_are_told_the_cause(service, folder, song, tmp_path):
    soundfile.write(long := tmp_path / "long.flac", np.zeros(8000 * 61), 8000)
    soundfile.write(silent := tmp_path / "silent.flac", np.zeros(8000), 8000)
    path = str(folder / "song.flac").encode()
    for content, status, cause in [
        (b"", 422, "empty"),
        (path, 422, "unreadable"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n" + path, 422, "unreadable"),
        (silent.read_bytes(), 422, "silent"),
        (long.read_bytes(), 413, "over 1 minutes"),
        (iter([bytes(100_000)] * 21), 413, "at most 2 MB"),
    ]:
        reply = service.post("/predict", content)
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    for query in ("top=0", "path=/etc/passwd", "whole=1&excerpts=2", "threshold=nan"):
        assert service.post(f"/predict?{query}", song).status_code == 422, query
    assert service.post("/embed", files={"file": (None, "text")}).status_code == 400
    with ExitStack() as stack:
        assert begun(service, stack, 10**12).recv(100).startswith(b"HTTP/1.1 413")


def test_another_site_cannot_call_it(service, song):
    for headers in (
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": f"example.org:{service.port}", "Origin": f"http://example.org:{service.port}"},
    ):
        assert service.post("/predict", song, headers=headers).status_code == 403
        assert service.get("/model", headers=headers).status_code == 403
    assert service.post("/predict", song, headers={"Origin": service.url}).ok


def test_past_its_backlog_it_says_when_to_come_back(service, song):
    with ExitStack() as stack:
        for _ in range(3):
            begun(service, stack, 1000)
        wait_for(lambda: "genre_ray_uploads 3.0" in service.get("/metrics").text)
        reply = service.post("/predict", song)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert service.get("/health").ok
    wait_for(lambda: service.post("/predict", song).ok)


def test_a_stuck_or_dead_decoder_harms_no_other_request(service, song):
    assert service.post("/predict", song).ok
    stuck = titled(service, "corpus.decoder")
    for decoder in stuck:
        decoder.suspend()
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(service.post, "/predict", song) for _ in stuck]
        wait_for(lambda: f"genre_ray_uploads {len(stuck)}.0" in service.get("/metrics").text)
        # One of these has a stuck decoder, and the other passes it.
        waiting.append(pool.submit(service.post, "/predict", song))
        wait_for(lambda: any(each.done() for each in waiting))
        assert not all(each.done() for each in waiting)
        for decoder in stuck:
            decoder.send_signal(signal.SIGSEGV)
            decoder.resume()
        assert all(each.result().ok for each in waiting)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_works_by_keyboard_on_a_phone_and_keeps_names_as_text(service, song):
    from playwright.sync_api import expect, sync_playwright

    expected = service.post("/predict", song).json()
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, problems, urls = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(service.url)
        with page.expect_file_chooser() as choosing:
            page.keyboard.press("Tab")
            page.keyboard.press("Space")
        choosing.value.set_files({"name": HOSTILE, "mimeType": "audio/flac", "buffer": song})
        expect(page.get_by_role("status")).to_have_text("Done.", timeout=60_000)

        assert page.inner_text("#name") == page.inner_text("#verdict") == HOSTILE
        assert f"{100 * expected['probability_1']:.1f}%" in page.inner_text("#labels li")
        assert (page.locator("#tracks li").count(), page.locator("#strip i").count()) == (10, 3)
        assert (page.locator("img").count(), page.title()) == (0, "genre-ray")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator("#segments button").first.press("Enter")
        wait_for(lambda: page.locator("audio").evaluate("player => player.currentTime") > 0)

        page.set_input_files("#file", {"name": "x.mp3", "mimeType": "audio/mpeg", "buffer": b"no"})
        expect(page.get_by_role("status")).to_contain_text("unreadable", timeout=60_000)
        assert not problems
        assert all(url.removeprefix("blob:").startswith(service.url) for url in urls)


def test_a_new_model_takes_over_without_a_failed_request(service, folder, song):
    replies, done = [], threading.Event()

    def call():
        while not done.is_set():
            replies.extend(service.post(path, song) for path in ("/predict", "/similar"))

    old = service.get("/model").json()["model"]
    (calling := threading.Thread(target=call)).start()
    try:
        training = genre_ray.Training(method="kernel-ridge")
        genre_ray.finetune(
            folder / "features", out=folder / "model", training=training, score=False
        )
        new = genre_ray.load_model(folder / "model").id
        wait_for(lambda: service.post("/predict", song).json()["model"] == new)
        assert service.post("/similar", song).json()["model"] == old  # as the vectors still are
        genre_ray.embed(folder / "model", folder / "features", out=folder / "vectors.parquet")
        wait_for(lambda: service.post("/similar", song).json()["model"] == new)
    finally:
        done.set()
        calling.join()
    assert {reply.status_code for reply in replies} == {200}
    assert {reply.json()["model"] for reply in replies} == {old, new}


def test_a_killed_replica_comes_back(service, song):
    (replica,) = titled(service, "ServeReplica")
    replica.kill()
    assert service.post("/predict", song).ok
    assert titled(service, "ServeReplica") != [replica]


def test_it_refuses_to_start_unsafely_or_in_vain(service, folder, command, monkeypatch):
    model = folder / "model"
    assert "set GENRE_RAY_TOKEN" in command("serve", model, "--host", "0.0.0.0", status=1).err
    assert "already in use" in command("serve", model, "--port", service.port, status=1).err
    words = ["--vectors", folder / "vectors.parquet", "--port", free_ports(1)[0]]
    assert "embed again" in command("serve", ROOT / "tests/released/1/model", *words, status=1).err
    monkeypatch.setenv("GENRE_RAY_TOKEN", "short")
    assert "too short" in command("serve", model, status=1).err


def test_vectors_that_name_no_model_are_never_taken_for_a_models(folder, command, tmp_path):
    model, table = folder / "model", tmp_path / "nameless.parquet"
    genre_ray.embed(model, folder / "features", out=table)
    loaded = Loaded(str(model), str(table), trust_remote_code=False)
    search = loaded.search
    pd.read_parquet(table).drop(columns="model").to_parquet(table)
    loaded.refresh()
    assert search and loaded.search is search
    assert Loaded(str(model), str(table), trust_remote_code=False).search is None
    words = ["--vectors", table, "--port", free_ports(1)[0]]
    assert "which model made it" in command("serve", model, *words, status=1).err


def is_up(url):
    with suppress(requests.ConnectionError):
        return requests.get(f"{url}/health", timeout=60).ok


def assert_guarded(url, song):
    wait_for(lambda: is_up(url))
    assert requests.get(url).ok
    for headers in ({}, {"Authorization": f"Bearer {TOKEN}!"}, {"Authorization": "Bearer é"}):
        assert requests.post(f"{url}/predict", song, headers=headers).status_code == 401
    assert requests.get(f"{url}/metrics").status_code == 401
    own = {"Authorization": f"Bearer {TOKEN}", "Host": "music.example.org"}
    assert requests.post(f"{url}/predict", song, headers=own).json()["label"] == HOSTILE
    assert requests.post(f"{url}/similar", song, headers=own).status_code == 404


@pytest.fixture
def in_s3(folder, prefix):
    genre_ray.load_model(folder / "model").save(uri := storage.join(prefix, "model"))
    return uri


def test_as_a_job_with_a_token_and_a_model_in_s3(head, in_s3, song):
    (port,), variables = free_ports(1), {"env_vars": {"GENRE_RAY_TOKEN": TOKEN}}
    words = ["--submission-id", "serving", "--runtime-env-json", json.dumps(variables), "--"]
    job = submit(
        *words, "jobs/serve.py", in_s3, "--port", port, "--replicas", 1, env=head.environment
    )
    try:
        assert_guarded(f"http://127.0.0.1:{port}", song)
    finally:
        subprocess.run(
            ["ray", "job", "stop", "serving"], env=os.environ | head.environment, check=True
        )
        job.communicate()
    wait_for(lambda: not titled(head, "ServeReplica"))


def test_the_ray_service_files_application(head, in_s3, song, tmp_path):
    manifest = yaml.safe_load((ROOT / "cluster/ray-service.yaml").read_text())
    config, (port,) = yaml.safe_load(manifest["spec"]["serveConfigV2"]), free_ports(1)
    config["http_options"] = {"host": "127.0.0.1", "port": port}
    (application,) = config["applications"]
    application["args"] |= {"model": in_s3, "replicas": 1}
    application["runtime_env"] = {"env_vars": {"GENRE_RAY_TOKEN": TOKEN}}
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
    address = ["--address", head.environment["RAY_API_SERVER_ADDRESS"]]
    subprocess.run(["serve", "deploy", tmp_path / "serve.yaml", *address], check=True)
    try:
        assert_guarded(f"http://127.0.0.1:{port}", song)
    finally:
        subprocess.run(["serve", "shutdown", "--yes", *address], check=True)
    wait_for(lambda: not titled(head, "ServeReplica"))
