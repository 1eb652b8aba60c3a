"""Rows of `benchmarks.speed` that time one function."""

from contextlib import contextmanager

import av
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.clocks import side_by_side, timed
from benchmarks.gpu import SPARSE, check, papers_network, pretraining, random_tracks
from genre_ray import Scattering, load_audio
from genre_ray.models.autoencoder import Data, initial_weights, sparse_objective
from genre_ray.models.probe import C, fit_probe
from genre_ray.models.team import Team


@contextmanager
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(threads)


@one_thread()
@torch.inference_mode()
def scattering(inputs):
    clip = torch.from_numpy(load_audio(inputs.songs[0], offset=30, duration=30))
    ours, theirs = Scattering(), peers.kymatio(len(clip))
    ten, slow = side_by_side(
        lambda: [ours(clip) for _ in range(10)], lambda: theirs(clip), rounds=5
    )
    fast = ten / 10
    print(
        f"scattering, 30 s: {1000 * fast:.1f} ms for {ours(clip).shape[1]} columns; kymatio"
        f" {1000 * slow:.0f} ms for {len(theirs(clip))}: {slow / fast:.0f}×"
    )
    with torch.profiler.profile() as profile:
        ours(clip)
    events = profile.key_averages()
    in_fft = sum(event.self_cpu_time_total for event in events if "_fft_" in event.key)
    print(f"  FFTs alone: {in_fft / sum(event.self_cpu_time_total for event in events):.0%}")

    long = clip.repeat(20)
    lengths = np.random.default_rng(0).integers(10 * 22050, 60 * 22050, 200)
    for name, clips in {
        "3 s": [clip[:66150]] * 30,
        "10 min": [long],
        "200 lengths, 10 to 60 s": [long[:length] for length in lengths],
    }.items():
        (taken,) = side_by_side(lambda clips=clips: [ours(each) for each in clips], rounds=1)
        print(f"  {name}: {taken / sum(map(len, clips)) * len(clip) / fast:.2f}× the cost a second")


@one_thread()
def decoding(inputs):
    import librosa

    song = inputs.songs[0]

    def codec_alone():
        with av.open(str(song)) as file:
            next(frame for frame in file.decode(audio=0) if frame.time > 30)

    def theirs():
        return librosa.load(song, offset=30, duration=30)[0]

    check("the excerpt", load_audio(song, offset=30, duration=30), theirs(), 0.02)
    times = side_by_side(
        lambda: load_audio(song, offset=30, duration=30), theirs, codec_alone, rounds=9
    )
    print(
        "decoding: {:.0f} ms; librosa {:.0f} ms; the codec alone {:.0f} ms".format(
            *np.multiply(times, 1000)
        )
    )


def gradient(_):
    values, flat = torch.randn(20_000, 747), initial_weights(747, 1000, 0)

    def theirs():
        return peers.autograd_objective(flat, values, SPARSE)[1]

    for dtype in dict.fromkeys([Team().dtype("auto"), torch.float32]):
        data = Data(values.to(dtype).split(2592).__iter__, len(values), 747, dtype)

        def ours(data=data):
            return sparse_objective(flat, data, SPARSE, Team()).gradient

        check(f"the {dtype} gradient", ours(), theirs(), 0.02)
        fast, slow = side_by_side(ours, theirs, rounds=3)
        print(f"  {fast:.3f} s on 20,000 frames; float32 autograd {slow:.3f} s: {slow / fast:.2f}×")


def iteration(_):
    pretraining("cpu", random_tracks(2470), 4096)


def epoch(_):
    tracks = random_tracks(320)
    values = torch.from_numpy(np.concatenate(tracks.sources))
    labels = torch.from_numpy(tracks.labels.repeat(81))
    fast, slow = side_by_side(
        lambda: papers_network(tracks, Team(), epochs=2),
        lambda: peers.plain_network(values, labels, 10, epochs=2),
        rounds=1,
    )
    print(f"fine-tuning epoch: {fast / 2:.2f} s; plain torch {slow / 2:.2f} s: {slow / fast:.1f}×")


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
    fast, ours = timed(lambda: fit_probe(codes[train], labels[train], 10))
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=C))
    slow, _ = timed(lambda: theirs.fit(codes[train].numpy(), labels[train].numpy()))
    accuracy = (ours.probabilities(codes[test]).argmax(1) == labels[test]).float().mean()
    print(
        f"probe: {fast:.2f} s, {accuracy:.1%}; scikit-learn {slow:.2f} s,"
        f" {theirs.score(codes[test].numpy(), labels[test].numpy()):.1%}: {slow / fast:.1f}×"
    )
