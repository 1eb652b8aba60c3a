"""Each stage beside its peer, in one run on the same cores, with a check that they agree.

python -m benchmarks.speed [ROW ...] [--songs FOLDER] [--labelled SOURCE] [--tracks N] ...
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import commands, daily, growth, kernels, pipelines, service
from benchmarks.inputs import Inputs

ROWS = {
    "scattering": kernels.scattering,
    "decoding": kernels.decoding,
    "gradient": kernels.gradient,
    "iteration": kernels.iteration,
    "epoch": kernels.epoch,
    "probe": kernels.probe,
    "extract": commands.extract,
    "evaluate": commands.evaluate,
    "predict": commands.predict,
    "songs": pipelines.songs,
    "unlabelled": pipelines.unlabelled,
    "convolution": pipelines.convolution,
    "distilled": pipelines.distilled,
    "pretrained": pipelines.pretrained_features,
    "serve": service.serve,
    "similar": service.similar,
    "waits": commands.waits,
    "catalog": growth.catalog,
    "report": growth.reporting,
    "library": daily.library,
    "methods": growth.methods,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument(
        "--songs", type=Path, help="long MP3s in genre folders (default: generated)"
    )
    parser.add_argument("--labelled", help="a few hundred labelled tracks (default: generated)")
    parser.add_argument("--unlabelled", help="a few hundred others (default: generated)")
    parser.add_argument(
        "--musicnn", nargs=2, metavar=("PYTHON", "MODEL"), help="see benchmarks/musicnn.py"
    )
    parser.add_argument(
        "--tracks", type=int, default=10_000, help="for extract; other rows take a share"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        inputs = Inputs(Path(work), options)
        for name in options.rows or ROWS:
            ROWS[name](inputs)


if __name__ == "__main__":
    main()
