"""What every request passes before any of its body is read."""

import asyncio
import hmac
import time
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from genre_ray.serving.metrics import Metrics
from genre_ray.serving.settings import is_loopback

RETRY = {"Retry-After": "1"}
_OPEN_PATHS = ("/", "/health")  # they tell nothing of the model or the music
_LARGEST_UPLOADS = 4  # that memory holds at once
_UPLOAD_SECONDS, _SLOWEST_BYTES_PER_SECOND = 10, 20_000
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Gate:
    """ASGI middleware. Its counts need no lock, since one event loop runs it."""

    def __init__(
        self, app: ASGIApp, token: str | None, max_bytes: int, most_uploads: int, metrics: Metrics
    ) -> None:
        self._app, self._token, self._metrics = app, token, metrics
        self._max_bytes, self._most_uploads = max_bytes, most_uploads
        self._uploads = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers = time.monotonic(), Headers(scope=scope)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                self._metrics.record(scope["path"], message["status"], time.monotonic() - started)
            await send(message)

        is_upload = scope["method"] == "POST"
        try:
            self._check_caller(scope, headers)
            stated = self._admitted(headers) if is_upload else 0
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await answer(scope, receive, sending)
        if not is_upload:
            return await self._app(scope, receive, sending)
        upload = _Upload(self, receive, stated)
        try:
            return await self._app(scope, upload.receive, sending)
        finally:
            self._uploads, self._bytes = self._uploads - 1, self._bytes - upload.held
            self._metrics.uploads.set(self._uploads)

    def hold(self, more: int, *, total: int) -> None:
        """Room for so many more bytes of an upload that has `total`."""
        if total > self._max_bytes:
            raise HTTPException(413, f"an upload can have at most {self._max_bytes / 1e6:g} MB")
        if self._bytes + more > _LARGEST_UPLOADS * self._max_bytes:
            raise HTTPException(503, "the service is busy: try again", RETRY)
        self._bytes += more

    def _admitted(self, headers: Headers) -> int:
        """The stated size, which is now held."""
        stated = int(headers.get("content-length", 0))
        if self._uploads >= self._most_uploads and stated <= self._max_bytes:
            raise HTTPException(503, "the service is busy: try again", RETRY)
        self.hold(stated, total=stated)
        self._uploads += 1
        self._metrics.uploads.set(self._uploads)
        return stated

    def _check_caller(self, scope: Scope, headers: Headers) -> None:
        is_open = scope["method"] == "GET" and scope["path"] in _OPEN_PATHS
        if self._token:  # which a browser never adds by itself, so no other site's page has it
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
            if not is_open and not (scheme.lower() == "bearer" and is_right):
                wanted = {"WWW-Authenticate": "Bearer"}
                raise HTTPException(401, "send the header `Authorization: Bearer TOKEN`", wanted)
            return
        host = headers.get("host", "")
        try:  # any site can make a name of its own lead to loopback
            is_ours = is_loopback(urlsplit(f"//{host}").hostname or "")
        except ValueError:
            is_ours = False
        if not is_ours:
            raise HTTPException(403, "without a token, the service answers only as localhost")
        is_foreign = headers.get("origin", f"http://{host}") != f"http://{host}"
        if not is_open and (
            is_foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site")
        ):
            raise HTTPException(403, "another site's page cannot call this service")


class _Upload:
    """A body as it arrives. One without a stated size is held to the limits piece by piece."""

    def __init__(self, gate: Gate, receive: Receive, stated: int) -> None:
        self.held, self._gate, self._receive = stated, gate, receive
        self._received, self._started = 0, time.monotonic()

    async def receive(self) -> Message:
        allowed = _UPLOAD_SECONDS + self._received / _SLOWEST_BYTES_PER_SECOND
        try:
            message = await asyncio.wait_for(
                self._receive(), self._started + allowed - time.monotonic()
            )
        except TimeoutError:
            raise HTTPException(408, "the upload is too slow") from None
        self._received += len(message.get("body", b""))
        if self._received > self.held:
            self._gate.hold(self._received - self.held, total=self._received)
            self.held = self._received
        return message
