"""What unlabelled music and pretrained encoders gain, beside musicnn. It resumes.

    python -m benchmarks.pretraining WORK TRACKS.csv ... FOLDER ... [--device cuda]

Each table is scored, after pre-training on all other sources. A source is named for its file, or
for its folder if the file is tracks.csv. WORK/musicnn/NAME.npz comes from benchmarks/musicnn.py.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.pretraining import table
from benchmarks.pretraining.sets import collection_of, copies_among, frames_of
from benchmarks.pretraining.trials import ours, pretrained, scored
from genre_ray import Extraction, extract
from genre_ray.encoders.objectives import OBJECTIVES
from genre_ray.execution.cluster import ray_scope
from genre_ray.training.workers import Workers

CLIPS = (100, 400, 1600)
TEACHER = "whisper-base"
ENCODERS = {TEACHER: {"features": f"hf:openai/{TEACHER}"}} | {
    f"{name} with scattering": {"features": f"hf:openai/{name}", "with_scattering": True}
    for name in (TEACHER, "whisper-small")
}


class Study:
    def __init__(self, work, sources, unlabelled, device):
        self.unlabelled = unlabelled or ()
        self.work, self.sources, self.workers = work, sources, Workers(device=device)
        sets = [self._features(name, "scattering") for name in sources]
        copies = np.split(copies_among(sets), np.cumsum([len(each.tracks) for each in sets[:-1]]))
        self.collections, self.tables = {}, {}
        for name, *own in zip(sources, sets, copies, strict=True):
            is_table = sources[name].endswith(".csv")
            self.collections[name], self.tables[name] = collection_of(*own, is_labelled=is_table)

    def learner(self, row, name):
        """A row is a method or features; or else `[FEATURES + ]OBJECTIVE, CLIPS`."""
        if row == "musicnn":
            return self._musicnn(name)
        what, _, clips = row.partition(", ")
        features, _, kind = what.rpartition(" + ") if clips else (row * (row in ENCODERS), "", row)

        def heard(key):
            return self.collections[key]._replace(
                tracks=self._frames(key, features or "scattering")
            )

        own = heard(name)
        if not clips:
            return ours(own, self.workers, method="kernel-ridge" if features else row)
        others = [
            heard(key)._replace(teacher=self._frames(key, TEACHER) if kind == "distil" else None)
            for key in self.sources
            if key in (self.unlabelled or self.sources) and key != name
        ]
        cache = str(self.work / "encoders" / features)
        encoder = pretrained(others, own, int(clips), self.workers, cache, objective=kind)
        method = OBJECTIVES[kind].default_method or "texture-net"
        return ours(own, self.workers, encoder, method=method)

    def _features(self, name, kind):
        extraction = Extraction(**ENCODERS.get(kind, {}))
        return extract(self.sources[name], out=self.work / kind / name, extraction=extraction)

    def _frames(self, name, kind):
        return frames_of(self._features(name, kind), self.tables[name])

    def results(self, row):
        found = {}
        for name, own in self.collections.items():
            file = self.work / "scores" / f"{row}, {name}.npy"
            if not own.task or ("," in row and name in self.unlabelled):
                continue
            if not file.exists():
                file.parent.mkdir(exist_ok=True)
                np.save(file, scored(own, self.learner(row, name)))
            found[name] = np.load(file)
        return found

    def _musicnn(self, name):
        """Its embedding under an SVM or, for tags, kernel ridge."""
        stored, own = np.load(self.work / "musicnn" / f"{name}.npz"), self.collections[name]
        folder = Path(self.sources[name]).parent
        files = ((folder / each).resolve() for each in stored["ids"])
        by_file = dict(zip(files, stored["embeddings"], strict=True))
        locations = self.tables[name]["location"].to_pylist()
        vectors = np.stack([by_file[Path(each).resolve()] for each in locations])

        def learn(rest, _, test):
            wanted = own.targets[rest]
            if own.task.is_exclusive:
                model = make_pipeline(StandardScaler(), SVC(C=3)).fit(vectors[rest], wanted)
                return own.task.membership(model.predict(vectors[test]))
            model = make_pipeline(StandardScaler(), KernelRidge(kernel="rbf"))
            shares = wanted.mean(0)
            return model.fit(vectors[rest], wanted - shares).predict(vectors[test]) + shares

        return learn


def main():
    rows = ["scattering-svm", "texture-net"]
    rows += [f"{kind}, {clips}" for kind in ("linear", "contrastive", "distil") for clips in CLIPS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--unlabelled", nargs="+", help="sources that serve only to pre-train")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", nargs="+", default=[*rows, *ENCODERS, "musicnn"])
    options = parser.parse_args()
    sources = {(s.parent if s.stem == "tracks" else s).stem: str(s) for s in options.sources}
    with ray_scope():
        study = Study(options.work.absolute(), sources, options.unlabelled, options.device)
        found = {row: study.results(row) for row in options.rows}
    print(*(name for name, own in study.collections.items() if own.task), sep=" | ")
    print(*(table.row(row, study.collections, own) for row, own in found.items()), sep="\n")
    for other in {"texture-net", "musicnn"} & found.keys():
        print(f"\nover {other}")
        for row in found:
            print(table.gains(row, study.collections, found[row], found[other]))


if __name__ == "__main__":
    main()
