"""Where work lands on GPUs that are only Ray's bookkeeping. Run as a driver, it prints JSON."""

import json
import os
import sys
import time
from pathlib import Path

import torch

import genre_ray
from genre_ray import Resources
from genre_ray.execution import gpus
from genre_ray.execution.tasks import run_each
from genre_ray.execution.train import layout
from genre_ray.training.workload import Phase, Workload
from tests.processes import ROOT


def pretend():
    """Each worker's first step. It then takes its GPU for usable, and computes on the CPU."""
    gpus.problem, gpus.device = (lambda: None), _device


def _device():
    import ray

    if ray.get_gpu_ids() and ray.get_runtime_context().get_actor_id():
        Path(os.environ["FOLDER"], "an actor had a GPU").touch()
    return "cpu"


def placed(count, folder):
    def where(number, _):
        Path(folder, f"{count}-{number}").touch()
        while sum(name.startswith(f"{count}-") for name in os.listdir(folder)) < count:
            time.sleep(0.05)
        return os.environ["CUDA_VISIBLE_DEVICES"], os.getpid(), torch.get_num_threads()

    return run_each(where, range(count), Resources(), seconds=1e4, title="", shared=[])


def main(music, folder):
    import ray

    hooked = {"worker_process_setup_hook": f"{__spec__.name}.pretend"}
    ray.init(
        runtime_env=hooked | {"env_vars": {"PYTHONPATH": str(ROOT), "FOLDER": folder}},
        log_to_driver=False,
    )
    large, small = (Workload([Phase(rows, 747, 300, rows, 10**6, 1e7, 0)]) for rows in (1e8, 1e4))
    with genre_ray.execution.cluster.ray_scope():
        found = {
            "from zero": layout(Resources(), large, 1e4),
            "small": layout(Resources(), small, 1e4),
            "told": layout(Resources(workers=2), small, 1),
            "tasks": {count: placed(count, folder) for count in (1, 2)},
        }
    genre_ray.extract(music, out=f"{folder}/features")
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
