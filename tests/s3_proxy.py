"""The tests' S3 server, behind a proxy that can behave as other servers and policies do."""

import http.client
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from genre_ray import storage
from genre_ray.storage.s3 import S3Store


@contextmanager
def behind_proxy(s3, rule, monkeypatch, sign=None):
    """`rule(request)` gives None to pass it on, "drop", "cut", or an error's status and code."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # boto3 waits a second for "100 Continue"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault, self.close_connection = rule(self), True
            if isinstance(fault, tuple):
                error = f"<Error><Code>{fault[1]}</Code></Error>".encode()
                self.answer(fault[0], [("Content-Length", len(error))], error)
            elif fault != "drop":
                headers = {k: v for k, v in self.headers.items() if k != "Expect"}
                upstream = http.client.HTTPConnection("127.0.0.1", s3.port)
                upstream.request(self.command, self.path, body, sign(self) if sign else headers)
                reply = upstream.getresponse()
                content = reply.read()[: 1000 if fault == "cut" else None]
                self.answer(reply.status, reply.getheaders(), content)

        def answer(self, status, headers, content):
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content * (self.command != "HEAD"))

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy, monkeypatch.context() as patch:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        store = S3Store()
        patch.setattr(storage, "_s3", lambda: store)
        try:
            yield
        finally:
            proxy.shutdown()
