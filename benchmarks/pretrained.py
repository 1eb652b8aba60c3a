"""A pretrained encoder's CPU seconds a clip, beside the model's example in transformers.

python -m benchmarks.pretrained NAME AUDIO
"""

import argparse
import time

import torch
import transformers

import genre_ray
from genre_ray import Extraction
from genre_ray.precision import has_bfloat16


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
    if not has_bfloat16("cpu"):
        del rows["the example, bfloat16"], rows["ours, all layers"]
    files = genre_ray.read_catalog(options.audio)["location"].to_pylist()[: options.clips + 1]
    rate = usual.chosen.sample_rate
    clips = [genre_ray.load_audio(file, duration=30, sample_rate=rate) for file in files]
    for name, run in rows.items():
        run(clips[0])
        start = time.process_time()
        for clip in clips[1:]:
            run(clip)
        print(f"| {name} | {(time.process_time() - start) / len(clips[1:]):.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("audio")
    parser.add_argument("--clips", type=int, default=40)
    torch.set_num_threads(1)
    speed(parser.parse_args())


if __name__ == "__main__":
    main()
