"""What Prometheus reads."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_PATHS = ("/", "/health", "/model", "/metrics", "/predict", "/embed", "/similar")


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "genre_ray", "registry": self.registry}
        self.uploads = Gauge("uploads", "Being read or answered", **own)
        self.outcomes = Counter("tracks", "Heard", ["outcome", "model"], **own)
        self._requests = Counter("requests", "Answered", ["path", "status"], **own)
        self._seconds = Histogram("request_seconds", "To the answer", ["path"], **own)

    def record(self, path: str, status: int, seconds: float) -> None:
        path = path if path in _PATHS else "other"  # or callers could make series without end
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)
