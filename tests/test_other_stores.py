"""S3 as policies, other servers and storage classes make it behave."""

import os
import time
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import genre_ray
from genre_ray import GenreRayError, storage
from genre_ray.features.feature_set import FeatureSet
from genre_ray.stages.prune import prune
from genre_ray.storage import s3 as s3_module
from tests.s3_proxy import behind_proxy
from tests.s3_server import SECRET

DENIED = (403, "AccessDenied")


@pytest.fixture
def songs(music, prefix):
    files = sorted(Path(music).parent.glob("techno/*.flac"))
    for folder in ("audio", "audio2"):
        for file in files:
            storage.write(f"{prefix}/{folder}/{file.name}", file.read_bytes())
    return [file.name for file in files]


def key_of(request):
    """What a listing or any other request is about."""
    url = urlsplit(request.path)
    return parse_qs(url.query).get("prefix", [unquote(url.path).removeprefix("/music/")])[0]


def test_a_policy_may_be_limited_to_folders(s3, songs, prefix, tmp_path, monkeypatch):
    allowed = tuple(f"{tmp_path.name}/{folder}/" for folder in ("audio", "audio2", "out"))
    uris = [f"{prefix}/{folder}/{name}" for folder in ("audio", "audio2") for name in songs]
    (table := tmp_path / "tracks.csv").write_text(
        "\n".join(["path", *uris, f"{prefix}/audio/no.flac"])
    )

    with behind_proxy(s3, lambda r: None if key_of(r).startswith(allowed) else DENIED, monkeypatch):
        assert len(genre_ray.extract(f"{prefix}/audio", out=f"{prefix}/out").tracks) == 12
        both = genre_ray.extract(table, out=f"{prefix}/out")
        assert (len(both.tracks), both.failures["outcome"].to_pylist()) == (24, ["missing"])
        with pytest.raises(PermissionError, match="refused these credentials"):
            genre_ray.extract(f"{prefix}/audio", out=f"{prefix}/elsewhere")


def test_a_public_bucket_is_read_without_credentials(s3, songs, prefix, tmp_path, monkeypatch):
    def signed(request):
        headers = {k: v for k, v in request.headers.items() if k == "Range"}
        again = AWSRequest(request.command, f"http://127.0.0.1:{s3.port}{request.path}", headers)
        S3SigV4Auth(Credentials("test", SECRET), "s3", "us-east-1").add_auth(again)
        return dict(again.headers)

    def rule(request):
        return DENIED if request.command == "PUT" or "Authorization" in request.headers else None

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with behind_proxy(s3, rule, monkeypatch, signed):
        assert len(genre_ray.extract(f"{prefix}/audio", out=tmp_path / "out").tracks) == 12
        with pytest.raises(PermissionError, match="set AWS_ACCESS_KEY_ID"):
            storage.write(f"{prefix}/mine", b"")


def test_servers_without_conditional_writes_or_new_checksums(s3, prefix, monkeypatch):
    def rule(request):
        if (
            any("checksum-" in name.lower() for name in request.headers)
            and request.command == "PUT"
        ):
            return 400, "InvalidArgument"
        return (501, "NotImplemented") if "If-None-Match" in request.headers else None

    monkeypatch.setattr("genre_ray.storage.base.RETRY_SECONDS", 0)
    with behind_proxy(s3, rule, monkeypatch):
        for content in (b"first", b"second"):
            storage.write_if_absent(f"{prefix}/claim", content)
        assert storage.read(f"{prefix}/claim") == b"first"


def test_a_large_object_goes_in_parts(s3, prefix, monkeypatch):
    def rule(request):
        too_large = int(request.headers.get("Content-Length", 0)) > 5 << 20
        return (400, "EntityTooLarge") if too_large else None

    content = np.random.default_rng(0).bytes(11 << 20)
    monkeypatch.setattr(s3_module, "_PART_BYTES", 5 << 20)
    with behind_proxy(s3, rule, monkeypatch):
        storage.write(f"{prefix}/large", content)
    assert storage.read(f"{prefix}/large") == content


def test_the_region_is_that_of_either_variable(s3, prefix, monkeypatch):
    signatures = []
    for name, region in [("AWS_DEFAULT_REGION", "eu-north-1"), ("AWS_REGION", "eu-west-3")]:
        monkeypatch.delenv("AWS_REGION", raising=False)
        monkeypatch.setenv(name, region)
        with behind_proxy(s3, lambda r: signatures.append(r.headers["Authorization"]), monkeypatch):
            storage.is_file(f"{prefix}/absent")
        assert f"/{region}/s3/" in signatures[-1]


def test_an_archived_track_is_named_so_and_read_once_restored(s3, songs, prefix, monkeypatch):
    def rule(request):
        is_read = "Range" in request.headers and key_of(request).endswith(songs[0])
        return (403, "InvalidObjectState") if is_read else None

    with behind_proxy(s3, rule, monkeypatch):
        (failure,) = genre_ray.extract(f"{prefix}/audio", out=f"{prefix}/f").failures.to_pylist()
    assert (failure["outcome"], "restore it" in failure["detail"]) == ("archived", True)
    assert not len(genre_ray.extract(f"{prefix}/audio", out=f"{prefix}/f").failures)


def test_pruning_spares_what_an_index_a_reader_or_an_unfinished_run_needs(music, place, tmp_path):
    songs, out = Path(music).parent, f"{place}/features"
    old = set(genre_ray.extract(songs / "techno", out=out).tracks["shard"].to_pylist())
    time.sleep(1.1)  # S3 tells times in whole seconds
    frames = genre_ray.read_features(genre_ray.extract(songs / "garage", out=out).uri)
    time.sleep(1.1)
    storage.write(unfinished := f"{out}/shards/unfinished.parquet", b"")

    assert prune(out) == (0, 0, 2)
    size = storage.describe([uri := f"{out}/{old.pop()}"])[uri].size
    assert prune(out, grace_hours=0) == (1, size, 1)
    assert storage.is_file(unfinished)
    assert genre_ray.read_features(out) == frames
    assert not FeatureSet.open(out).summary(verify=True)["damaged_shards"]


def test_a_run_whose_shards_were_pruned_meanwhile_publishes_nothing(music, tmp_path):
    from genre_ray.features.plan import Plan

    songs = Path(music).parent
    (shard,) = set(genre_ray.extract(songs / "techno", out=tmp_path).tracks["shard"].to_pylist())
    garage = genre_ray.extract(songs / "garage", out=tmp_path)
    plan = Plan(str(tmp_path), genre_ray.read_catalog(songs / "techno"))
    os.remove(tmp_path / shard)
    with pytest.raises(GenreRayError, match="deleted during this run"):
        plan.publish()
    assert FeatureSet.open(tmp_path).index == garage.index
