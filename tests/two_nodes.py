"""Ray's test cluster, owned by a process of its own: it would hijack this one's connection."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests.s3_server import free_ports

_owned = []  # the cluster, then its worker nodes


class TwoNodes:
    def __enter__(self):
        self._owner = ProcessPoolExecutor(1, get_context("spawn"))
        (port,) = free_ports(1)
        self.environment = {
            "RAY_ADDRESS": self._owner.submit(_start, port).result(),
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{port}",
        }
        self.add_node(num_cpus=1)
        return self

    def __exit__(self, *_):
        self._owner.submit(_stop).result()
        self._owner.shutdown()

    def add_node(self, **resources):
        self._owner.submit(_add, resources).result()

    def kill_newest_node(self):
        self._owner.submit(_kill).result()


def _start(port):
    from ray.cluster_utils import Cluster

    _owned.append(Cluster())
    _owned[0].add_node(
        num_cpus=1,
        include_dashboard=True,
        dashboard_port=port,
        dashboard_agent_listen_port=free_ports(1)[0],
    )
    return _owned[0].address


def _add(resources):
    _owned.append(_owned[0].add_node(**resources))


def _kill():
    _owned[0].remove_node(_owned.pop(), allow_graceful=False)


def _stop():
    _owned[0].shutdown()
