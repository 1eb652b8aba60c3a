"""The HTTP interface (docs/serving.md). It computes nothing itself."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Annotated, Any, Protocol

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from genre_ray import __version__
from genre_ray.inference.library import MOST_NEIGHBOURS
from genre_ray.inference.predictions import JUDGED
from genre_ray.inference.settings import Judging
from genre_ray.serving.gate import RETRY, Gate
from genre_ray.serving.metrics import Metrics
from genre_ray.serving.questions import Question
from genre_ray.serving.settings import Serving
from genre_ray.settings import Settings

_LONGEST_NAME = 255
_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
_BODIES = {
    "application/octet-stream": {"schema": _BINARY},
    "multipart/form-data": {"schema": _FORM},
}
_TAKES_AUDIO: dict[str, Any] = {
    "openapi_extra": {"requestBody": {"required": True, "content": _BODIES}},
    "responses": {
        400: {"description": "The form does not hold exactly one file"},
        401: {"description": "The token is missing or wrong"},
        413: {"description": "The upload is too large, or its audio too long"},
        422: {"description": "A parameter or the audio is unusable: see `outcome` and `detail`"},
        503: {"description": "Busy: try again after `Retry-After` seconds"},
    },
}


class UnavailableError(Exception):
    """No replica answered."""


class Replicas(Protocol):
    async def call(self, method: str, *arguments: Any) -> Any: ...
    async def running(self) -> int: ...


class Naming(Settings):
    name: str = Field(default="upload", max_length=_LONGEST_NAME, description="the answer's `id`")


class Predicting(Naming, Judging):
    top: int = Field(default=3, ge=1, description="how many of the likeliest classes to give")
    threshold: float = Field(default=0, ge=0, le=1, description="say 'unsure' below this")
    timeline: bool = Field(default=False, description="judge the whole track, and every 5 s of it")


class Searching(Naming):
    top: int = Field(default=10, ge=1, le=MOST_NEIGHBOURS, description="how many tracks to give")


def api(replicas: Replicas, serving: Serving) -> FastAPI:
    # The usual documentation pages would load their scripts from another site.
    app = FastAPI(title="genre-ray", version=__version__, docs_url=None, redoc_url=None)
    metrics = Metrics()
    app.add_middleware(Gate, serving.token(), serving.max_bytes, serving.most_uploads, metrics)
    page = files("genre_ray.serving").joinpath("page.html").read_text(encoding="utf-8")
    page_headers = {"Content-Security-Policy": _policy(page)}

    @app.exception_handler(UnavailableError)
    def unavailable(*_: Any) -> Response:
        return JSONResponse({"detail": "no replica answered: try again"}, 503, RETRY)

    async def answer(request: Request, question: Question) -> Response:
        content, name = await _upload(request)
        named = question._replace(name=request.query_params.get("name") or name or question.name)
        if (found := await replicas.call("answer", named, content)) is None:
            raise HTTPException(404, "there are no vectors of this model: serve with --vectors")
        metrics.outcomes.labels(outcome := found["outcome"], found["model"]).inc()
        return JSONResponse(
            found, 200 if outcome in JUDGED else 413 if outcome == "too_long" else 422
        )

    @app.post("/predict", **_TAKES_AUDIO)
    async def predict(request: Request, asked: Annotated[Predicting, Query()]) -> Response:
        """A track's labels, as a line of `genre-ray predict --json`."""
        judging = Judging(**{name: getattr(asked, name) for name in Judging.model_fields})
        question = Question(
            "predict", asked.name, asked.top, asked.threshold, judging, asked.timeline
        )
        return await answer(request, question)

    @app.post("/embed", **_TAKES_AUDIO)
    async def embed(request: Request, asked: Annotated[Naming, Query()]) -> Response:
        """A track's vector, under `embedding`."""
        return await answer(request, Question("embed", asked.name))

    @app.post("/similar", **_TAKES_AUDIO)
    async def similar(request: Request, asked: Annotated[Searching, Query()]) -> Response:
        """A track's nearest among the vectors, under `similar`."""
        return await answer(request, Question("similar", asked.name, asked.top))

    @app.get("/model")
    async def model() -> dict[str, Any]:
        """The model's id, classes and score, and the limits on uploads."""
        limits = serving.model_dump(include={"max_megabytes", "max_minutes"})
        return await replicas.call("describe") | limits

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """503 unless a replica is running."""
        if not (running := await replicas.running()):
            raise UnavailableError
        return {"status": "ok", "replicas": running}

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page, headers=page_headers)

    return app


async def _upload(request: Request) -> tuple[bytes, str | None]:
    """The audio, and its file's name if a form gives one."""
    try:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return await request.body(), None
        async with request.form(max_files=1, max_fields=8) as form:
            for _, value in form.multi_items():
                if isinstance(value, UploadFile):
                    return await value.read(), (value.filename or "")[-_LONGEST_NAME:]
    except ClientDisconnect:
        raise HTTPException(400, "the upload broke off") from None
    raise HTTPException(400, "the form has no file: send one, as with `curl -F file=@song.mp3`")


def _policy(page: str) -> str:
    """The page may run its own script and style, and reach nothing but this service."""
    parts = re.findall(r"<(script|style)>(.*?)</\1>", page, re.DOTALL)
    digests = {tag: base64.b64encode(hashlib.sha256(text.encode()).digest()) for tag, text in parts}
    own = "".join(f"{tag}-src 'sha256-{digest.decode()}'; " for tag, digest in digests.items())
    return (
        f"default-src 'none'; {own}connect-src 'self'; media-src blob:; img-src data:;"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
