"""Ray's real autoscaler, whose nodes are processes on this machine. The head has no CPUs."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

from tests.processes import ROOT, family, wait_for
from tests.s3_server import free_ports


class Autoscaling:
    """`node_types` gives each one's resources and the most of it. `folder` is the image's /app."""

    def __init__(self, folder, node_types, env, idle_seconds):
        shutil.copytree(ROOT / "jobs", folder / "jobs")
        shutil.copy(ROOT / "cluster" / "genre-ray.toml", folder)
        port, dashboard, agent = free_ports(3)
        address, config = f"127.0.0.1:{port}", folder / "autoscaling.json"
        config.write_text(json.dumps(_config(address, node_types, idle_seconds)))
        self.environment = {
            "RAY_ADDRESS": address,
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        }
        own = {
            "RAY_FAKE_CLUSTER": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
        }
        variables = {k: v for k, v in (os.environ | own | env).items() if v is not None}
        subprocess.run(["ray", "get-auth-token", "--generate"], capture_output=True, check=True)
        self._files = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        with open(folder / "head.log", "w") as log:
            self._head = subprocess.Popen(
                [
                    *(sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"),
                    *("--num-cpus=0", "--node-ip-address=127.0.0.1", "--disable-usage-stats"),
                    *("--min-worker-port=0", "--max-worker-port=0", f"--port={port}"),
                    *(f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={agent}"),
                    *(f"--autoscaling-config={config}", f"--temp-dir={self._files.name}"),
                ],
                cwd=folder,
                env=variables,
                stdout=log,
                stderr=log,
            )
        self._log = folder / "head.log"

    def __enter__(self):
        wait_for(lambda: self._head.poll() is not None or "--block" in self._log.read_text())
        assert self._head.poll() is None, self._log.read_text()
        return self

    def __exit__(self, *_):
        for process in family(self._head):
            with suppress(psutil.Error):
                process.kill()
        self._head.wait()
        self._files.cleanup()

    def workers(self):
        """The raylet of each node that the autoscaler started."""
        found = []
        for process in family(self._head):
            with suppress(psutil.Error):
                is_up = process.name() == "raylet" and process.status() != psutil.STATUS_ZOMBIE
                if is_up and process.ppid() != self._head.pid:
                    found.append(process)
        return found


def _config(address, node_types, idle_seconds):
    def node(resources, most):
        small = resources | {"object_store_memory": 200_000_000}
        return {"resources": small, "node_config": {}, "min_workers": 0, "max_workers": most}

    types = {name: node(*kind) for name, kind in node_types.items()}
    return {
        "cluster_name": "test",
        "max_workers": sum(most for _, most in node_types.values()),
        "idle_timeout_minutes": idle_seconds / 60,
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": address,
            "head_node_id": FAKE_HEAD_NODE_ID,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "initialization_commands": [],
        **{f"{role}setup_commands": [] for role in ("", "head_", "worker_")},
        **{f"{role}_start_ray_commands": [] for role in ("head", "worker")},
        "head_node_type": "ray.head.default",
        "available_node_types": {"ray.head.default": node({"CPU": 0}, 0), **types},
    }
