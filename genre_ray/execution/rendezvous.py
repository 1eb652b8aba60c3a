"""How training workers find each other. On one node they open no port beyond loopback.

Ray Train has rank 0 host torch's TCP store, which listens on every interface and asks for no
token. Workers that share a node meet through a file instead, which only this user can open.
"""

import os
import sys
import tempfile
from datetime import timedelta
from typing import Any

import ray
import torch.distributed
from ray.train.torch import TorchConfig
from ray.train.torch.config import _TorchBackend

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


class Rendezvous(TorchConfig):
    """The `torch_config` of a TorchTrainer."""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        """Runs for each new group of workers: after a restart they may be on other nodes."""
        if len(set(worker_group.execute(_node_id))) > 1:
            super().on_start(worker_group, backend_config)
            return
        path, size = worker_group.execute_single(0, _new_store_file), len(worker_group)
        joining = [
            worker_group.execute_single_async(rank, _join, path, rank, size, backend_config)
            for rank in range(size)
        ]
        ray.get(joining)


def _node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def _new_store_file() -> str:
    """Beside Ray's logs, since a worker that is killed cannot delete it."""
    context = ray.get_runtime_context()
    session = os.path.join(context.get_temp_dir(), context.get_session_name())
    descriptor, path = tempfile.mkstemp(prefix="rendezvous-", dir=session)
    os.close(descriptor)
    return path


def _join(path: str, rank: int, size: int, config: TorchConfig) -> None:
    # Left alone, gloo listens at the host name's address, and NCCL shuns loopback.
    os.environ.update(GLOO_SOCKET_IFNAME=_LOOPBACK, NCCL_SOCKET_IFNAME=f"={_LOOPBACK}")
    torch.distributed.init_process_group(
        config.backend,
        store=torch.distributed.FileStore(path, size),
        rank=rank,
        world_size=size,
        timeout=timedelta(seconds=config.timeout_s),
    )
