"""The default method, its encoders, probes and pretrained features, against the CPU in float32."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.clocks import timed
from benchmarks.gpu.checks import check, seconds, waits
from genre_ray import Extraction, Pretraining, Training
from genre_ray.classifiers.classifier import TrainingSet
from genre_ray.classifiers.multi_label import MultiLabel
from genre_ray.classifiers.single_label import SingleLabel
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.convolutional import BRANCH_UNITS
from genre_ray.evaluation.probe import fit_probe
from genre_ray.features.scattering.extractor import ScatteringExtractor
from genre_ray.training.checkpoints import Checkpointer
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.workflows.synthetic import STYLES, compose

SCATTERING = ScatteringExtractor()
_PIECES = 8  # of each style; further tracks are these with noise


@cache
def music(count):
    """Tracks of 30 s, in the styles in turn."""
    pieces = [
        SCATTERING.transform(compose(style, artist=artist, piece=0, seconds=30).astype(np.float32))
        for artist in range(min(_PIECES, -(-count // len(STYLES))))
        for style in STYLES
    ]
    random = np.random.default_rng(0)
    noisy = [
        pieces[n % len(pieces)] + 0.1 * random.standard_normal(pieces[0].shape, np.float32)
        for n in range(count)
    ]
    return TrackFrames.of_arrays(noisy, SCATTERING.layout)


def pretrained(tracks, device, **settings):
    recipe = Pretraining(**settings)
    if recipe.objective == "distil":  # the teacher is the last columns
        taught = tracks.mapped(lambda t: np.dstack([t, t[..., -BRANCH_UNITS:] / 2 + 2]))
        tracks = TrackFrames.of_arrays(taught, tracks.layout)
    return EncoderCache().trained(recipe.chosen, tracks, Workers(device=device))


def objectives(device, is_small):
    """Each device draws its own noise, so losses are compared and not weights."""
    few, many = music(24), music(24 if is_small else 320)
    cases = {name: {"objective": name} for name in ("contrastive", "distil")}
    cases |= {
        kind: {"autoencoder": kind, "optimizer": "adam", "layers": (512,)}
        for kind in ("sparse", "denoising", "rbm")
    }
    for name, settings in cases.items():
        ours, expected = (
            pretrained(few, where, passes=2, precision=precision, **settings).summary()[0]["loss"]
            for where, precision in ((device, "auto"), ("cpu", "float32"))
        )
        check(f"the {name} loss", ours, expected, 0.1)
        if not is_small:
            _time_passes(lambda n, s=settings: pretrained(many, device, passes=n, **s), device)


def linear(device, is_small):
    few = music(24)
    encoders = (pretrained(few, where, objective="linear", layers=8) for where in (device, "cpu"))
    check("the invariants", *(np.stack(few.mapped(each.embed)) for each in encoders), 0.02)
    if not is_small:
        taken = timed(lambda: pretrained(music(320), device, objective="linear"))[0]
        print(f"  {taken:.1f} s for 320 tracks")


def _time_passes(train, device):
    first, *later = train(6).histories[0]
    rate = np.median([entry["examples_per_second"] for entry in later])
    each = (waits(lambda: train(3), device) - waits(lambda: train(1), device)) / 2
    print(
        f"  {rate:,.0f} examples a second; a pass takes {later[-1]['seconds']:.3f} s, the first"
        f" {first['seconds']:.3f} s, and waits {each:.0f} times"
    )


def fitted(tracks, device, *, tags=False, encoder=None, **settings):
    every, styles = np.arange(len(tracks)), len(STYLES)
    task, targets = SingleLabel(list(STYLES)), every % styles
    if tags:
        task, targets = MultiLabel(task.classes), task.membership(targets)
    classifier = Training(**settings).build(task, tracks.layout, encoder)
    checkpointer = Checkpointer(Workers(device=device))
    classifier.fit(TrainingSet(tracks, targets, every % 5 == 0, every, checkpointer))
    return classifier, checkpointer.history


def methods(device, is_small):
    few, many = music(24), music(24 if is_small else 320)
    encoder = pretrained(few, "cpu", objective="contrastive", passes=1)
    brief = {"dropout": 0, "epochs": 2}
    cases = {
        "texture-net": brief,
        "texture-net with tags": brief | {"tags": True},
        "texture-net on a convolutional encoder": brief | {"encoder": encoder},
        "kernel-ridge": {"method": "kernel-ridge"},
    }
    for name, settings in cases.items():
        both = (
            fitted(few, where, precision=precision, **settings)[0]
            for where, precision in ((device, "auto"), ("cpu", "float32"))
        )
        ours, expected = (np.log([s.probabilities for s in few.mapped(c.scores)]) for c in both)
        check(name, ours, expected, 0.02)
        if not is_small:
            usual = {key: value for key, value in settings.items() if key not in brief}
            taken, (_, history) = timed(lambda s=usual: fitted(many, device, **s))
            passes = f", {history[-1]['seconds']:.3f} s an epoch" if history else ""
            print(f"  {taken:.1f} s for {len(many)} tracks{passes}")


def probe(device, is_small):
    count, generator = 600 if is_small else 40_000, torch.Generator().manual_seed(0)
    labels, task = np.arange(count) % 10, SingleLabel(list("0123456789"))
    values = torch.randn(count, 512, generator=generator)
    values += 0.1 * torch.randn(10, 512, generator=generator)[labels]
    there = values.to(device)
    ours, expected = (fit_probe(v, labels, task).logits(v).softmax(1) for v in (there, values))
    check("the probe", ours, expected, 0.05)
    print(f"  {seconds(lambda: fit_probe(there, labels, task), device):.2f} s for {count:,} rows")


def pretrained_features(device, is_small):
    """An encoder of the size of whisper-base, with random weights."""
    import transformers

    torch.manual_seed(0)
    units, heads = (32, 2) if is_small else (512, 8)
    config = transformers.WhisperConfig(
        d_model=units,
        encoder_layers=6,
        encoder_attention_heads=heads,
        encoder_ffn_dim=4 * units,
        decoder_layers=1,
        decoder_attention_heads=heads,
    )
    clips = list(np.random.default_rng(0).standard_normal((96, 480_000), np.float32))
    clips = clips[:1] if is_small else clips
    with tempfile.TemporaryDirectory() as folder:
        for part in transformers.WhisperModel(config), transformers.WhisperFeatureExtractor():
            part.save_pretrained(Path(folder))
        ours, exact = (
            Extraction(features=f"hf:{folder}", hf_precision=precision).chosen
            for precision in ("auto", "float32")
        )
        check("hf: features", ours.transform(clips[0], device), exact.transform(clips[0]), 0.02)
        each = seconds(lambda: [*ours.transform_each(clips, device)], device) / len(clips)
    print(f"  {1000 * each:.2f} ms a 30 s clip")
