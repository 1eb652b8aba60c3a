"""The peer of docs/results.md: musicnn's 200-wide embedding of each track of a catalogue.

python benchmarks/musicnn.py MODEL.pb TRACKS.csv OUT.npz

It needs only essentia-tensorflow, best in an environment of its own. MODEL.pb is
musicnn/genre_dortmund_musicnn_msd.pb of github.com/MTG/essentia-models (CC BY-NC-SA), less its
output layer. OUT.npz holds `ids` (the catalogue's paths), `embeddings` and `cpu_seconds` (a clip,
decoding included).
"""

import argparse
import csv
import time
from pathlib import Path

import essentia
import numpy as np
from essentia.standard import EasyLoader, MonoLoader, TensorflowPredictMusiCNN

SAMPLE_RATE = 16_000
PATCH_FRAMES = 187  # 3 s; patches do not overlap


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("out")
    options = parser.parse_args()
    essentia.log.warningActive = False
    network = TensorflowPredictMusiCNN(
        graphFilename=options.model, output="model/dense/BiasAdd", patchHopSize=PATCH_FRAMES
    )
    with options.catalogue.open(encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table))
    ids = [row["path"] for row in rows]

    start, embeddings = time.process_time(), []
    for row in rows:
        file = {"filename": str(options.catalogue.parent / row["path"]), "sampleRate": SAMPLE_RATE}
        if offset := row.get("offset"):
            load = EasyLoader(**file, startTime=float(offset), endTime=float(offset) + 30)
        else:
            load = MonoLoader(**file)
        embeddings.append(network(load()).mean(0))
    seconds = (time.process_time() - start) / len(ids)
    np.savez(options.out, ids=ids, embeddings=embeddings, cpu_seconds=seconds)
    print(f"{len(ids)} clips, {seconds:.2f} CPU seconds each")


if __name__ == "__main__":
    main()
