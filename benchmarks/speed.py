"""Each stage beside its peer, in one run on the same cores, with a check that they agree.

python -m benchmarks.speed [ROW ...] [--songs FOLDER] [--tracks N]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import commands, kernels

ROWS = {
    "scattering": kernels.scattering,
    "decoding": kernels.decoding,
    "gradient": kernels.gradient,
    "iteration": kernels.iteration,
    "epoch": kernels.epoch,
    "probe": kernels.probe,
    "catalog": commands.catalog,
    "extract": commands.extract,
    "evaluate": commands.evaluate,
    "predict": commands.predict,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--songs", type=Path, help="full-length MP3s (default: generated ones)")
    parser.add_argument(
        "--tracks", type=int, default=10_000, help="for extract; predict gets a fifth"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        inputs = commands.Inputs(Path(work), options.songs, options.tracks)
        for name in options.rows or ROWS:
            ROWS[name](inputs)


if __name__ == "__main__":
    main()
