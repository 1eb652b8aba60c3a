"""Extraction at 8,000 and 80,000 tracks, from S3 into S3: speed, size, memory and the rerun.

    python -m benchmarks.scale WORK --songs FOLDER --clips FOLDER [FOLDER ...]

One row in eight is a full-length song at its own offset; the rest reuse 30 s clips. Every row
is decoded and scattered. It needs 25 GB in WORK, which `benchmarks.training_scale` then reads.
"""

import argparse
import random
import sys
from pathlib import Path

import pyarrow as pa

from benchmarks.measure import run_command
from genre_ray import read_catalog, storage
from genre_ray.corpus.tables import write_table
from genre_ray.features.feature_set import FeatureSet
from tests.s3_server import BUCKET, S3Server

EXTRACT = "import genre_ray, sys; genre_ray.extract(sys.argv[1], out=sys.argv[2])"


def uploaded(folders, name):
    rows = [row for folder in folders for row in read_catalog(folder).to_pylist()]
    for number, row in enumerate(rows):
        content = storage.read(row["location"])
        row["location"] = f"s3://{BUCKET}/{name}/{number}{Path(row['location']).suffix}"
        storage.write(row["location"], content)
    return rows


def catalogue(count, songs, clips):
    choose = random.Random(count)
    rows = []
    for number in range(count):
        is_song = number % 8 == 0
        file = choose.choice(songs if is_song else clips)
        offset = round(choose.uniform(0, 60), 2) if is_song else None
        rows.append(
            {"id": number, "path": file["location"], "offset": offset, "genre": file["genre"]}
        )
    return pa.Table.from_pylist(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--songs", nargs="+", required=True)
    parser.add_argument("--clips", nargs="+", required=True)
    parser.add_argument("--tracks", nargs="+", type=int, default=[8_000, 80_000])
    options = parser.parse_args()
    with S3Server(options.work.absolute(), volume_megabytes=1024):
        songs, clips = uploaded(options.songs, "songs"), uploaded(options.clips, "clips")
        for count in options.tracks:
            table, out = f"s3://{BUCKET}/{count}.parquet", f"s3://{BUCKET}/features-{count}"
            write_table(catalogue(count, songs, clips), table)
            command = [sys.executable, "-c", EXTRACT, table, out]
            first, again = run_command(*command, gauge_seconds=10), run_command(*command)
            summary = FeatureSet.open(out).summary()
            print(
                f"{summary['tracks']:,} tracks, {summary['failed']} failed: {first.seconds:.0f} s,"
                f" {count / first.seconds:.1f} tracks/s,"
                f" {summary['bytes'] / count:,.0f} bytes a track,"
                f" peak {first.peak_gb:.2f} GB (largest process {first.largest_gb:.2f} GB),"
                f" rerun {again.seconds:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
