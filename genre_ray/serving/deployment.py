"""The replicas as a Ray Serve deployment, and the whole service as a Serve application."""

import asyncio
from typing import Any

from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import RayServeException

from genre_ray.execution.startup import keep_replica_on_loopback
from genre_ray.serving.api import UnavailableError, api
from genre_ray.serving.replica import AT_ONCE, Replica
from genre_ray.serving.settings import Serving

_NAME = "Replica"
_ANSWER_SECONDS = 300
_HEALTH_SECONDS = 5
_TRIES = 3  # an upload cannot be what killed a replica, since a process of its own decodes it


def replicas(
    model: str, vectors: str | None, serving: Serving, *, trust_remote_code: bool = False
) -> serve.Application:
    deployment = serve.deployment(
        name=_NAME,
        num_replicas=serving.replicas or 1,
        ray_actor_options={"num_cpus": 1},
        max_ongoing_requests=AT_ONCE,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.2,
        logging_config={"enable_access_log": False},
    )(_Threaded)
    return deployment.bind(model, vectors, serving.max_minutes, trust_remote_code)


class _Threaded:
    """Serve would give a replica with one CPU too few threads for `AT_ONCE` uploads."""

    def __init__(self, *arguments: Any) -> None:
        keep_replica_on_loopback()
        self._replica = Replica(*arguments)

    async def call(self, method: str, *arguments: Any) -> Any:
        return await asyncio.to_thread(getattr(self._replica, method), *arguments)


class Handle:
    def __init__(self, application: str) -> None:
        self._application = application
        self._handle = serve.get_deployment_handle(_NAME, application)

    async def call(self, method: str, *arguments: Any) -> Any:
        for _ in range(_TRIES):
            try:
                response = self._handle.call.remote(method, *arguments)
                return await asyncio.wait_for(response, _ANSWER_SECONDS)
            except RayActorError, RayServeException:
                continue
            except TimeoutError:
                break
        raise UnavailableError

    async def running(self) -> int:
        try:
            status = await asyncio.wait_for(asyncio.to_thread(serve.status), _HEALTH_SECONDS)
            states = status.applications[self._application].deployments[_NAME].replica_states
        except KeyError, TimeoutError, RayActorError:
            return 0
        return states.get("RUNNING", 0)  # type: ignore[call-overload]


def application(arguments: dict[str, Any]) -> serve.Application:
    """For a Serve config, as in cluster/ray-service.yaml: `model`, `vectors` and `Serving`'s."""
    given = dict(arguments)
    model, vectors = given.pop("model"), given.pop("vectors", None)
    serving = Serving(**given).with_(host="0.0.0.0")  # the config decides, so a token is needed

    def build() -> Any:
        keep_replica_on_loopback()
        return api(Handle(serve.get_replica_context().app_name), serving)

    front = serve.deployment(
        name="Front",
        ray_actor_options={"num_cpus": 0},
        max_ongoing_requests=2 * serving.most_uploads,  # so that it is the one to refuse
        max_queued_requests=serving.most_uploads,
        backpressure_config={"retry_after_s": 1},
    )(serve.ingress(build)())
    return front.bind(replicas(model, vectors, serving))
