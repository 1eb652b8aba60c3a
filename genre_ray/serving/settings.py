"""Settings of the service."""

import ipaddress
import os
from contextlib import suppress

from pydantic import Field

from genre_ray.errors import GenreRayError
from genre_ray.settings import Settings

TOKEN_VARIABLE = "GENRE_RAY_TOKEN"  # not an option, which other users and Ray's job list would show
_SHORTEST_TOKEN = 16


class Serving(Settings):
    """Serving"""

    host: str = Field(
        default="127.0.0.1", description=f"where to listen; past loopback, set {TOKEN_VARIABLE}"
    )
    port: int = Field(default=8000, ge=1, le=65535, description="where to listen")
    replicas: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        description="processes that answer (default: one a CPU, up to 4)",
    )
    max_megabytes: float = Field(default=200, gt=0, le=2000, description="the largest upload")
    max_minutes: float = Field(default=30, gt=0, le=360, description="the longest audio")
    backlog: int = Field(
        default=16, ge=1, description="uploads a replica that are taken at once; more get a 503"
    )

    @property
    def max_bytes(self) -> int:
        return round(1e6 * self.max_megabytes)

    @property
    def most_uploads(self) -> int:
        return self.backlog * (self.replicas or 1)

    def token(self) -> str | None:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        remedy = f"set {TOKEN_VARIABLE} to a secret of {_SHORTEST_TOKEN} characters or more"
        if not token and not is_loopback(self.host):
            raise GenreRayError(f"other machines can reach --host {self.host}: {remedy}")
        if token and len(token) < _SHORTEST_TOKEN:
            raise GenreRayError(f"the token is too short: {remedy}")
        return token or None


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"
