"""A real S3 server on loopback: SeaweedFS where `weed` is on the PATH, else moto's."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

BUCKET = "music"
SECRET = "a-secret-that-no-output-may-hold"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class S3Server:
    def __init__(self, folder, volume_megabytes=64):
        folder.mkdir(parents=True, exist_ok=True)
        self.port, *others = free_ports(8)
        self.is_seaweed = bool(shutil.which("weed"))
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        if self.is_seaweed:
            command = _seaweed_command(folder, [self.port, *others], volume_megabytes)
        with open(folder / "server.log", "w") as log:
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        os.environ.update(self.environment)
        client = boto3.client("s3", config=Config(retries={"total_max_attempts": 1}))
        for _ in range(120):
            try:
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket=BUCKET)
                client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
                return self
            except BotoCoreError, ClientError:
                time.sleep(0.5)
        self._process.kill()
        raise RuntimeError("the S3 server did not start")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def create(self, uri):
        boto3.client("s3").create_bucket(Bucket=uri.removeprefix("s3://"))

    @contextmanager
    def stopped(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


def _seaweed_command(folder, ports, volume_megabytes):
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "test", "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    return [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json"),
        *(f"-master.volumeSizeLimitMB={volume_megabytes}", "-volume.max=100"),
        *("-filer.localSocket=f.sock", "-s3.localSocket=s.sock"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]
