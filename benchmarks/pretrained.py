"""The speed and steadiness of pretrained encoders (docs/pretrained.md).

python -m benchmarks.pretrained speed NAME AUDIO    beside the model's example in transformers
python -m benchmarks.pretrained steady FEATURES     of one fold's test tracks; reads their audio
"""

import argparse
import time

import numpy as np
import soxr
import torch
import transformers

import genre_ray
from genre_ray import Extraction
from genre_ray.features.feature_set import FeatureSet
from genre_ray.inference.estimators import TrackClassifier
from genre_ray.training.folds import deal
from genre_ray.training.tracks import TrackFrames


def example(name, dtype):
    """Each clip in one pass through the whole encoder, as the model's page has it."""
    prepare = transformers.AutoFeatureExtractor.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=dtype).eval()
    encoder = model.encoder if model.config.is_encoder_decoder else model

    @torch.inference_mode()
    def run(waveform):
        inputs = prepare(waveform, sampling_rate=prepare.sampling_rate, return_tensors="pt")
        states = encoder(**inputs.to(dtype), output_hidden_states=True).hidden_states
        return [torch.std_mean(state, 1) for state in states]

    return run


def speed(options):
    usual = Extraction(features=f"hf:{options.name}")
    every = usual.with_(hf_layers=range(len(usual.chosen.checkpoint.units)))
    rows = {
        "the example, float32": example(options.name, torch.float32),
        "ours, all layers, float32": every.with_(hf_precision="float32").chosen.transform,
        "the example, bfloat16": example(options.name, torch.bfloat16),
        "ours, all layers": every.chosen.transform,
        "ours, default layers": usual.chosen.transform,
    }
    files = genre_ray.read_catalog(options.audio)["location"].to_pylist()[: options.clips + 1]
    rate = usual.chosen.sample_rate
    clips = [genre_ray.load_audio(file, duration=30, sample_rate=rate) for file in files]
    for name, run in rows.items():
        run(clips[0])
        start = time.process_time()
        for clip in clips[1:]:
            run(clip)
        print(f"| {name} | {(time.process_time() - start) / len(clips[1:]):.2f} |", flush=True)


def steady(options):
    features = FeatureSet.open(options.features)
    extractor, tracks = features.settings.chosen, features.tracks.to_pandas()
    frames = TrackFrames.of_set(features).mapped(lambda track: track[0])
    labels, groups = (tracks[name].factorize()[0] for name in ("genre", "artist"))
    is_test = deal(labels, groups, len(tracks) // options.clips, seed=0) == 0
    classifier = TrackClassifier(extractor.default_method, extraction=features.settings)
    rest = np.flatnonzero(~is_test)
    classifier.fit([frames[n] for n in rest], labels[rest], groups[rest])

    rate = extractor.sample_rate

    def via_16_khz(file):
        """Kept as 16-bit samples."""
        return (genre_ray.load_audio(file, duration=30, sample_rate=16_000) * 2**15).round() / 2**15

    files = tracks["location"][is_test]
    clips = [genre_ray.load_audio(file, duration=30, sample_rate=rate) for file in files]
    versions = {
        "−20 dB": [clip / 10 for clip in clips],
        "last 2 s silent": [np.pad(clip[: -2 * rate], (0, 2 * rate)) for clip in clips],
        "via 16 kHz": [soxr.resample(via_16_khz(file), 16_000, rate) for file in files],
        "via 8 kHz": [soxr.resample(soxr.resample(c, rate, 8000), 8000, rate) for c in clips],
        "5 s clip": [clip[10 * rate : 15 * rate] for clip in clips],
    }
    before = classifier.predict([frames[n] for n in np.flatnonzero(is_test)])
    print(f"| unchanged | {(before == labels[is_test]).sum()} | {len(before)} |")
    for name, changed in versions.items():
        found = classifier.predict(list(extractor.transform_each(changed, "cpu")))
        right, same = (found == labels[is_test]).sum(), (found == before).sum()
        print(f"| {name} | {right} | {same} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function, arguments in ((speed, ["name", "audio"]), (steady, ["features"])):
        command = commands.add_parser(function.__name__)
        command.set_defaults(function=function)
        command.add_argument("--clips", type=int, default=40)
        for name in arguments:
            command.add_argument(name)
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.function(options)


if __name__ == "__main__":
    main()
