"""`genre-ray serve`, as its users start and call it."""

import signal

import requests

from tests.processes import finish, start
from tests.s3_server import free_ports


class Service:
    def __init__(self, *words, env=None):
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = start("serve", *words, "--port", self.port, env=env)

    def __enter__(self):
        said = ""
        while "Serving at" not in (line := self.process.stderr.readline()):
            said += line
            assert line, said
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        finish(self.process)

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=100, **options)

    def post(self, path, content=None, **options):
        return requests.post(self.url + path, content, timeout=100, **options)
