"""Checks and times every kind of work that runs on a GPU.

    python -m benchmarks.gpu [--device cuda] [--small] [--parts scattering methods ...]

It needs no Ray, FFmpeg or S3, and uses kymatio as the peer if that is installed.
"""

import argparse

import torch

from benchmarks.gpu import encoders, papers
from genre_ray.threads import training_threads

PARTS = {
    part.__name__: part
    for part in (
        *(papers.scattering, papers.pretraining, papers.fine_tuning),
        *(encoders.objectives, encoders.linear, encoders.methods),
        *(encoders.probe, encoders.pretrained_features),
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cuda")
parser.add_argument("--small", action="store_true")
parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
options = parser.parse_args()
print(torch.cuda.get_device_name() if options.device != "cpu" else "CPU", torch.__version__)
with training_threads(None):
    for name in options.parts:
        PARTS[name](options.device, options.small)
