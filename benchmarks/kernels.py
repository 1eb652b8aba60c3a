"""Rows of `benchmarks.speed` that time one function."""

from functools import partial
from itertools import takewhile

import av
import numpy as np
import torch

from benchmarks import peers
from benchmarks.clocks import side_by_side, time_inside, timed
from benchmarks.gpu.checks import check
from benchmarks.gpu.papers import (
    SPARSE,
    TASK,
    labels_of,
    papers_network,
    pretraining,
    random_tracks,
)
from genre_ray import Scattering, load_audio
from genre_ray.classifiers.methods import METHODS
from genre_ray.encoders.autoencoder import Data, initial_weights, sparse_objective
from genre_ray.evaluation.probe import C, fit_probe
from genre_ray.memory import reuse_freed_arrays
from genre_ray.threads import compute_threads
from genre_ray.training.workers import Workers
from tests.reference_scattering import scatter as reference


@compute_threads(1)
@torch.inference_mode()
def scattering(inputs):
    clip = torch.from_numpy(load_audio(inputs.songs[0], offset=30, duration=30))
    ours, theirs = Scattering(), peers.kymatio(len(clip))

    def scatter(clips):
        return [ours(each) for each in clips]

    ten, slow = side_by_side(partial(scatter, [clip] * 10), partial(theirs, clip), rounds=5)
    fast = ten / 10
    print(
        f"scattering, 30 s: {1000 * fast:.1f} ms for {ours(clip).shape[1]} columns; kymatio"
        f" {1000 * slow:.0f} ms for {len(theirs(clip))}: {slow / fast:.0f}×"
    )
    check(
        "  scattering",
        Scattering(log=False)(clip[:16384]),
        reference(clip[:16384].numpy())[0],
        0.005,
    )
    long = clip.repeat(20)
    lengths = np.random.default_rng(0).integers(10 * 22050, 60 * 22050, 200)
    for name, clips in {
        "3 s": [clip[:66150]] * 30,
        "3 s, in a batch of 10": [clip.view(10, -1)] * 5,
        "10 min": [long],
        "200 lengths, 10 to 60 s": [long[:length] for length in lengths],
    }.items():
        taken, ten = side_by_side(partial(scatter, clips), partial(scatter, [clip] * 10), rounds=3)
        share = sum(map(torch.numel, clips)) / len(clip)
        print(f"  {name}: {taken / share / (ten / 10):.2f}× the cost a second")
    for name, samples in {"30 s": clip, "3 s": clip[:66150]}.items():
        (whole,) = side_by_side(partial(ours, samples), rounds=25)
        ffts = time_inside(partial(ours, samples), "fft", rounds=25)
        print(f"  {name}: FFTs alone take {1000 * ffts:.1f} of {1000 * whole:.1f} ms")


@compute_threads(1)
def decoding(inputs):
    import librosa

    def each(song):
        with av.open(str(song)) as file:
            packets = list(takewhile(lambda p: p.pts * p.time_base < 30, file.demux(audio=0)))

            def codec_alone():
                for packet in packets:
                    packet.decode()

            return side_by_side(partial(ours, song), partial(theirs, song), codec_alone, rounds=1)

    def theirs(song):
        return librosa.load(song, offset=30, duration=30)[0]

    ours = partial(load_audio, offset=30, duration=30)
    check("the excerpt", ours(inputs.songs[0]), theirs(inputs.songs[0]), 0.02)
    times = np.mean([each(song) for song in inputs.songs[:100]], 0)
    print(
        "decoding: {:.0f} ms; librosa {:.0f} ms; the codec alone {:.0f} ms".format(
            *np.multiply(times, 1000)
        )
    )


def gradient(_):
    reuse_freed_arrays()  # as training does; it serves the peer too
    values, flat = torch.randn(20_000, 747), initial_weights(747, 1000, 0)

    def theirs():
        return peers.autograd_objective(flat, values, SPARSE)[1]

    for dtype in dict.fromkeys([Workers().dtype("auto"), torch.float32]):
        data = Data(values.to(dtype).split(2592).__iter__, len(values), 747, dtype)

        def ours(data=data):
            return sparse_objective(flat, data, SPARSE, Workers()).gradient

        check(f"the {dtype} gradient", ours(), theirs(), 0.02)
        fast, slow = side_by_side(ours, theirs, rounds=3)
        print(f"  {fast:.3f} s on 20,000 frames; float32 autograd {slow:.3f} s: {slow / fast:.2f}×")


def iteration(_):
    pretraining("cpu", is_small=False)


def epoch(_):
    _epoch("sae-dnn", random_tracks(320))
    _epoch("fft-dnn", random_tracks(320, 1292, 513))


def _epoch(method, tracks, epochs=3):
    values = torch.from_numpy(np.concatenate(tracks.sources))
    labels = torch.from_numpy(labels_of(tracks).repeat(tracks.lengths))
    recipe = dict(METHODS[method](epochs=epochs))
    ours = partial(papers_network, tracks, Workers(), epochs=epochs, method=method)
    theirs = partial(peers.plain_network, values, labels, recipe)
    fast, slow = np.divide(side_by_side(ours, theirs, rounds=1), epochs)
    print(
        f"{method} epoch: {fast:.2f} s; plain torch {slow:.2f} s: {slow / fast:.2f}×."
        f" Products alone take {time_inside(ours, 'mm') / epochs:.2f} s"
    )
    accuracies = (_accuracy(network(values), labels) for network in (ours(), theirs()))
    check("  its accuracy", *accuracies, 0.02)


def _accuracy(scores, labels):
    return (scores.argmax(1) == labels).float().mean().item()


def probe(_):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    torch.manual_seed(0)
    labels = torch.arange(40_000) % 10
    causes = 0.25 * torch.randn(10, 100)[labels] + torch.randn(40_000, 100)
    mixing = torch.randn(100, 1000) / torch.arange(1, 101)[:, None].sqrt()
    codes = (causes @ mixing - 2).sigmoid()  # correlated, as an encoder's are
    train, test = slice(30_000), slice(30_000, None)
    fast, ours = timed(lambda: fit_probe(codes[train], labels[train].numpy(), TASK))
    theirs = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / C))
    slow, _ = timed(lambda: theirs.fit(codes[train].numpy(), labels[train].numpy()))
    accuracy = _accuracy(ours.logits(codes[test]), labels[test])
    expected = theirs.score(codes[test].numpy(), labels[test].numpy())
    print(
        f"probe: {fast:.2f} s, {accuracy:.1%}; scikit-learn {slow:.2f} s,"
        f" {expected:.1%}: {slow / fast:.1f}×"
    )
    check("  its accuracy", accuracy, expected, 0.01)
