"""Fit genre_ray/features/musicality.json. It hears nothing that the measurement uses.

python -m benchmarks.not_music.fit WORK SOUNDS MUSIC...
"""

import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
import torch

from benchmarks.not_music import noises, recordings, solos
from benchmarks.not_music.material import Material, excerpts, generator, heard, is_held_out, parser
from genre_ray import load_audio
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.features.musicality import KINDS, WEIGHTS, Spectra, cues, logits, spectra
from genre_ray.workflows.synthetic import STYLES, compose

SECONDS = (1, 2, 3, 5, 5, 10, 10, 20)
CLIPS_A_KIND = 70
CROPS = 6
CROP_FRAMES = (4, 8, 14, 14, 28, 40)
SAMPLED_FRAMES = 16
UNITS = 32, 24


class Clip(NamedTuple):
    heard: Spectra
    kind: str
    source: str
    group: str  # an artist, a voice or a kind of noise


def spoilt(random, waveform):
    """A piece of it, often at another speed and in another room, and sometimes amid silence."""
    speed = noises.between(random, 0.75, 1.25) if random.random() < 0.7 else 1
    length = round(random.choice(SECONDS) * speed * SAMPLE_RATE)
    piece = waveform[random.integers(max(1, len(waveform) - length)) :][:length]
    piece = soxr.resample(piece, speed * SAMPLE_RATE, SAMPLE_RATE)
    if random.random() < 0.7:
        piece = noises.in_some_room(random, piece)
    return with_ends(random, piece)


def with_ends(random, piece):
    if random.random() < 0.15:
        piece = piece * np.linspace(random.uniform(1, 6), 0, len(piece)).clip(max=1)
    if random.random() < 0.2:
        piece = np.pad(piece, random.integers(2 * SAMPLE_RATE, size=2))
    return piece


def made_clips(name, module):
    random = generator(name)
    kind = getattr({"noises": noises, "solos": solos}[module], name)
    made = (noises.made(kind, random, random.choice(SECONDS)) for _ in range(CLIPS_A_KIND))
    placed = (noises.in_some_room(random, w) if random.random() < 0.4 else w for w in made)
    return [heard(with_ends(random, waveform)) for waveform in placed]


def speech_clips(name, waveform):
    random = generator(name)
    return [heard(spoilt(random, waveform)) for _ in range(CLIPS_A_KIND)]


def file_clips(uris):
    return [heard(spoilt(generator(Path(uri).name), load_audio(uri, duration=30))) for uri in uris]


def demo_clips(style):
    random = generator(style)
    pieces = (compose(style, artist=n, piece=0, seconds=12) for n in range(100, 120))
    return [heard(spoilt(random, piece)) for piece in pieces]


def gather(material):
    cached = material.cached
    for module, kinds, sound in (
        ("noises", noises.FITTED, "noise"),
        ("solos", solos.KINDS, "music"),
    ):
        for name in (kind.__name__ for kind in kinds):
            yield from (Clip(each, sound, name, name) for each in cached(made_clips)(name, module))
    for name in recordings.FITTED_NOISES:
        clips = cached(file_clips)(recordings.files(material.sounds, f"ESC-10/*{name}/*"))
        yield from (Clip(each, "noise", name, name) for each in clips)
    for name, source in recordings.FITTED_SPEECH.items():
        clips = cached(speech_clips)(name, material.speech(source))
        yield from (Clip(each, "speech", name, name.split(",")[0]) for each in clips)
    for style in STYLES:
        yield from (Clip(each, "music", "demo", style) for each in cached(demo_clips)(style))
    for name, features in material.feature_sets():
        is_fitted = ~is_held_out(features)
        rows = features.tracks.filter(is_fitted).to_pylist()
        others = cached(file_clips)([row["location"] for row in rows])
        for row, frames, other in zip(rows, excerpts(features, is_fitted), others, strict=True):
            yield Clip(spectra(frames), "music", name, row["artist"] or row["id"])
            yield Clip(other, "music", f"{name}, spoilt", row["artist"] or row["id"])


def examples(clips):
    """(clips, CROPS, SAMPLED_FRAMES, cues): of the whole clip, then of crops."""
    random, found = np.random.default_rng(0), []
    for clip, crop in product(clips, range(CROPS)):
        frames = len(clip.heard.bands)
        length = random.choice(CROP_FRAMES) if crop else frames
        start = random.integers(max(1, frames - length + 1))
        own = cues(clip.heard.take(slice(start, start + length)))
        found.append(own[np.resize(random.permutation(len(own)), SAMPLED_FRAMES)])
    return np.reshape(found, (len(clips), CROPS, *found[0].shape))


def fitted(examples, kinds, *, epochs=30, noise=0.3, decay=0.1):
    torch.manual_seed(0)
    inputs = torch.from_numpy(examples).flatten(0, 1)
    targets = torch.from_numpy(kinds.repeat(CROPS))
    mean, scale = inputs.mean((0, 1)), inputs.std((0, 1))
    shapes = {"frame": (len(mean), UNITS[0]), "whole": UNITS, "output": (UNITS[1], len(KINDS))}
    weights = {name: torch.randn(shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{name}_bias": torch.zeros(shape[1:]) for name, shape in shapes.items()}
    optimizer = torch.optim.AdamW(
        [w.requires_grad_() for w in weights.values()], weight_decay=decay
    )
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(inputs)).split(256)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, len(batches))
    for batch in batches:
        standard = (inputs[batch] - mean) / scale + noise * torch.randn(len(batch), 1, len(mean))
        loss = torch.nn.functional.cross_entropy(logits(standard, weights), targets[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    weights["frame"] = weights["frame"] / scale[:, None]
    weights["frame_bias"] = weights["frame_bias"] - mean @ weights["frame"]
    return {name: values.detach().numpy() for name, values in weights.items()}


def main():
    clips = list(gather(Material(parser(__doc__).parse_args())))
    weights = fitted(examples(clips), np.array([KINDS.index(clip.kind) for clip in clips]))
    rounded = {name: values.astype(float).round(4).tolist() for name, values in weights.items()}
    WEIGHTS.write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
