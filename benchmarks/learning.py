"""Whether each pre-trained layer has learned, judged on tracks that it never heard.

python -m benchmarks.learning HELD_OUT_FEATURES ENCODER [ENCODER ...]
"""

import sys

import torch

import genre_ray
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.features.shards import as_matrix


def main(features, *encoders):
    frames = torch.tensor(as_matrix(genre_ray.read_features(features)))
    print("| β | layer | mean activation | codes under 0.1 | error / variance |")
    for stored in map(SavedEncoder.load, encoders):
        values = stored.encoder.scaler(frames)
        for layer in stored.encoder.layers:
            codes = layer(values)
            error = (codes @ layer.decoder + layer.decoder_bias - values).square().mean()
            print(
                f"| {stored.settings.beta:g} | {values.shape[1]}→{codes.shape[1]}"
                f" | {codes.mean():.3f}"
                f" | {(codes < 0.1).float().mean():.0%} | {error / values.var(0).mean():.3f} |"
            )
            values = codes


if __name__ == "__main__":
    main(*sys.argv[1:])
