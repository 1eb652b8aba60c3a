"""A local S3 server made to answer as late as a distant one."""

import os
import socket
import threading
import time
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from unittest import mock

_METHODS = (b"GET ", b"PUT ", b"HEAD ")


def _relay(source, target, delay_seconds):
    with suppress(OSError):
        while data := source.recv(1 << 20):
            if delay_seconds and data.startswith(_METHODS):
                time.sleep(delay_seconds)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def delayed(port, seconds):
    """Commands started inside reach the server on `port` with each request held back."""

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                for end in (server, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                threading.Thread(target=_relay, args=(server, self.request, 0)).start()
                _relay(self.request, server, seconds)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{proxy.server_address[1]}"
        with mock.patch.dict(os.environ, AWS_ENDPOINT_URL=endpoint):
            yield
        proxy.shutdown()
