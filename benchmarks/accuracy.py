"""The papers' methods in docs/results.md. It resumes, since every fold is cached in WORK.

python -m benchmarks.accuracy WORK LABELLED UNLABELLED [--tables papers artists ...]
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

import genre_ray
from genre_ray import Resources, Splitting, Training
from genre_ray.classifiers.intervals import accuracy_interval
from genre_ray.corpus.tables import write_table
from genre_ray.execution.cluster import ray_scope

SPLITS = ("random", "artist")
SVM = {"method": "scattering-svm"}


class Study:
    def __init__(self, work, labelled, unlabelled):
        self.work, self.labelled, self.unlabelled = work, labelled, unlabelled

    def measure(self, split, seed, *, unlabelled=None, folds=10, **training):
        """Whether each track was right, its group, and the metrics."""
        metrics = genre_ray.evaluate(
            self.labelled,
            out=self.work / "last",
            overwrite=True,
            unlabelled=unlabelled,
            training=Training(seed=seed, **training),
            splitting=Splitting(split=split, seed=seed, folds=folds),
            resources=Resources(cache=str(self.work / "cache")),
        )
        table = pq.read_table(self.work / "last/predictions.parquet").sort_by("id")
        groups = table["artist" if split == "artist" else "id"].to_numpy()
        return pc.equal(table["label"], table["predicted"]).to_numpy(), groups, metrics

    def row(self, name, options, *, seeds=(0,)):
        cells = [name]
        for split in SPLITS:
            runs = [self.measure(split, seed, **options) for seed in seeds]
            right, groups = np.mean([run[0] for run in runs], 0), runs[0][1]
            low, high = accuracy_interval(right, groups)
            cells.append(f"{100 * right.mean():.1f} ({100 * low:.0f}–{100 * high:.0f})")
        print("|", " | ".join(cells), "|", flush=True)

    def baselines(self):
        self.row("scattering-svm", SVM, seeds=(0, 1, 2))
        self.row("mfcc-svm", {"method": "mfcc-svm"}, seeds=(0, 1, 2))

    def papers(self):
        self.row("sae-dnn, pre-trained", {"method": "sae-dnn", "unlabelled": self.unlabelled})
        self.row("sae-dnn, random start", {"method": "sae-dnn"})
        self.row("hmm-forest", {"method": "hmm-forest"})

    def four_folds(self):
        """The slow rows."""
        self.row("scattering-svm", SVM | {"folds": 4})
        for start, unlabelled in (("pre-trained", self.unlabelled), ("random start", None)):
            paper = {"method": "sae-dnn", "unlabelled": unlabelled, "patience": 1, "folds": 4}
            for layers in ("1000", "1000,747", "1000,747,625", "1000,747,625,1000"):
                self.row(f"sae-dnn {layers}, {start}", paper | {"layers": layers})
        for method in ("fft-dnn", "dnn-forest"):
            self.row(method, {"method": method, "folds": 4})

    def artists(self):
        catalog = genre_ray.read_catalog(self.labelled)
        top = [name for name, _ in Counter(catalog["artist"].to_pylist()).most_common(10)]
        table = str(self.work / "artists.csv")
        write_table(catalog.filter(pc.field("artist").isin(top)), table)
        study = Study(self.work, table, None)
        for method in ("scattering-svm", "fft-dnn", "dnn-forest"):
            *_, metrics = study.measure("auto", 0, method=method, label="artist", folds=4)
            print(
                method,
                *(metrics[key] for key in ("accuracy", "interval", "tracks", "notes")),
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("labelled")
    parser.add_argument("unlabelled")
    parser.add_argument(
        "--tables", nargs="+", default=["baselines", "papers", "artists", "four_folds"]
    )
    options = parser.parse_args()
    study = Study(options.work.absolute(), options.labelled, options.unlabelled)
    with ray_scope():
        for table in options.tables:
            getattr(study, table)()


if __name__ == "__main__":
    main()
