"""`genre-ray serve`: replicas on Ray Serve, behind an HTTP server in this process.

Serve's own proxy would read every upload whole before the application could refuse it.
"""

import socket
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from genre_ray import progress, storage
from genre_ray.errors import GenreRayError
from genre_ray.execution import capacity, cluster
from genre_ray.execution.settings import Resources
from genre_ray.serving.settings import Serving
from genre_ray.wording import counted

_USUAL_REPLICAS = 4


@cluster.ray_scope()
def serve(
    model: Annotated[storage.Uri, Field(description="a model folder; a new one there takes over")],
    *,
    vectors: Annotated[
        storage.Uri | None, Field(description="the table that `embed` wrote, for /similar")
    ] = None,
    serving: Serving = Serving(),
    resources: Resources = Resources(),
) -> None:
    """Answer until stopped."""
    serving.token()
    with _listening(serving) as listener:
        folder, table = storage.absolute(model), storage.absolute(vectors) if vectors else None
        shared = _checked(folder, table, resources)
        capacity.require("CPU", serving.replicas or 1, resources, "lower --replicas")
        cluster.check_shared(shared)
        count = serving.replicas or min(_USUAL_REPLICAS, capacity.count("CPU"))
        progress.say(f"Starting {counted(count, 'replica')}")
        _answer(listener, folder, table, serving.with_(replicas=count), resources)


def _listening(serving: Serving) -> socket.socket:
    """Bound at once, to fail early. It refuses connections until the service is ready."""
    try:
        (family, *_, address), *_ = socket.getaddrinfo(
            serving.host, serving.port, type=socket.SOCK_STREAM
        )
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise GenreRayError(
            f"cannot listen on {serving.host} port {serving.port} ({str(error.strerror).lower()}):"
            " change --port or --host"
        ) from None
    return listener


def _checked(folder: str, table: str | None, resources: Resources) -> list[str]:
    """Refuse here, in plain words, what no replica could load. Gives the files that they need."""
    from genre_ray.inference.library import Library
    from genre_ray.inference.model import FORMAT, load_model, model_folder

    model = load_model(folder)
    model.extraction.chosen.prepare(trust_remote_code=resources.trust_remote_code)
    if table:
        if not (library := Library(table)).model:  # any later model could be taken for theirs
            raise GenreRayError(f"{table} does not say which model made it: embed again")
        library.check_made_by(model.id, folder)
    return [FORMAT.uri(model_folder(folder)), *filter(None, [table])]


def _answer(
    listener: socket.socket, folder: str, table: str | None, serving: Serving, resources: Resources
) -> None:
    import uvicorn
    from ray import serve

    from genre_ray.serving.api import api
    from genre_ray.serving.deployment import Handle, replicas

    name = f"genre-ray-{socket.gethostname()}-{serving.port}"
    application = replicas(folder, table, serving, trust_remote_code=resources.trust_remote_code)
    try:
        with cluster.own_signal_handlers():
            serve.start(proxy_location="Disabled")
            serve.run(application, name=name, route_prefix=None)
        config = uvicorn.Config(
            api(Handle(name), serving), access_log=False, ws="none", timeout_graceful_shutdown=10
        )
        listener.listen(config.backlog)
        host = f"[{serving.host}]" if ":" in serving.host else serving.host
        progress.say(f"Serving at http://{host}:{serving.port} until you press Ctrl-C")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    finally:
        if cluster.is_given():  # a private Ray takes it all along
            serve.delete(name)
            if not serve.status().applications:
                serve.shutdown()
