"""How much is called `not_music`, of sounds and artists that the detector was not fitted on.

python -m benchmarks.not_music WORK SOUNDS MUSIC...
"""

import time
import timeit
from itertools import chain

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.not_music import noises, recordings
from benchmarks.not_music.material import Material, excerpts, generator, heard, is_held_out, parser
from genre_ray import Extraction, TrackClassifier, load_audio
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.corpus.silence import is_silent
from genre_ray.features.musicality import sound_kinds, spectra
from genre_ray.inference.screening import LEAST_MUSICALITY

SECONDS = (2, 5, 30)
CLIPS_A_KIND = 20
FEWEST_GENRES = 4


def at_each_length(waveform):
    """Its middle, as the detector hears it. None where that is silent."""
    lengths = (seconds * SAMPLE_RATE for seconds in SECONDS)
    parts = (waveform[max(0, len(waveform) - length) // 2 :][:length] for length in lengths)
    return [None if is_silent(part) else heard(part) for part in parts]


def of_files(uris):
    return [at_each_length(load_audio(uri, offset=30, duration=30)) for uri in uris]


def of_kind(name):
    random, kind = generator(name), getattr(noises, name)
    return [at_each_length(noises.made(kind, random, 30)) for _ in range(CLIPS_A_KIND)]


def of_voice(waveform):
    length = 30 * SAMPLE_RATE
    starts = np.linspace(0, max(0, len(waveform) - length), CLIPS_A_KIND).astype(int)
    return [at_each_length(waveform[start:][:length]) for start in np.unique(starts)]


def groups(material):
    """Each row's name, and its clips by source."""
    cached = material.cached
    for name, kinds in noises.HELD_OUT.items():
        yield f"generated {name}", {k.__name__: cached(of_kind)(k.__name__) for k in kinds}
    for name, sources in recordings.HELD_OUT_SPEECH.items():
        yield name, {each: cached(of_voice)(material.speech(each)) for each in sources}
    for name, patterns in recordings.HELD_OUT_FILES.items():
        found = (recordings.files(material.sounds, pattern) for pattern in patterns)
        yield name, dict(zip(patterns, map(cached(of_files), found), strict=True))
    for name, features in material.feature_sets():
        if uris := features.tracks.filter(is_held_out(features))["location"].to_pylist():
            yield f"music: {name}", {name: cached(of_files)(uris)}


def is_flagged(clip):
    return sound_kinds([clip])[0] < LEAST_MUSICALITY


def shares(clips):
    columns = zip(*clips, strict=True)
    return [np.mean([is_flagged(clip) for clip in column if clip]) for column in columns]


def print_flagged(material):
    print(
        "| sound | clips | 2 s | 5 s | up to 30 s | least, by source |\n|---|---|---|---|---|---|"
    )
    for name, sources in groups(material):
        clips = [*chain(*sources.values())]
        least, source = min((shares(own)[-1], source) for source, own in sources.items())
        worst = f"{100 * least:.0f} ({source})" * (len(sources) > 1)
        cells = [name, len(clips), *(f"{100 * share:.1f}" for share in shares(clips)), worst]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_left_out(name, features):
    """The default, trained on half of the artists less one genre, hears the other half."""
    genres = features.tracks["genre"].to_numpy()
    artists = features.tracks["artist"].fill_null("").to_numpy()
    is_tested = is_held_out(features)
    tested = excerpts(features, is_tested)
    flagged = np.array([is_flagged(spectra(frames)) for frames in tested])
    for genre in np.unique(genres):
        is_trained, is_new = ~is_tested & (genres != genre), genres[is_tested] == genre
        if not is_new.any():
            continue
        model = TrackClassifier().fit(
            excerpts(features, is_trained), genres[is_trained], artists[is_trained]
        )
        top = model.predict_proba(tested).max(1)
        unsure = (top[is_new] < np.quantile(top[~is_new], lost) for lost in (0.02, 0.1))
        cells = [f"{100 * each.mean():.0f}" for each in (flagged[is_new], *unsure)]
        cells = [f"{name}, {genre}", is_new.sum(), *cells, f"{roc_auc_score(is_new, -top):.2f}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_cost():
    waveform = noises.made(noises.coloured, generator(""), 30)
    transform = Extraction().chosen.transform
    frames = transform(waveform)
    works = {
        "scattering": lambda: transform(waveform),
        "the detector": lambda: is_flagged(spectra(frames)),
    }
    for name, work in works.items():
        seconds = timeit.repeat(work, timer=time.process_time, number=1, repeat=30)
        print(f"{name}: {1000 * np.median(seconds):.1f} ms of CPU for 30 s")


def main():
    material = Material(parser(__doc__).parse_args())
    print_flagged(material)
    print_cost()
    print(
        "\n| genre left out | tracks | not_music | unsure, 2% lost | unsure, 10% lost | ROC-AUC |"
    )
    print("|---|---|---|---|---|---|")
    for name, features in material.feature_sets():
        genres = features.tracks["genre"]
        if not genres.null_count and len(genres.unique()) >= FEWEST_GENRES:
            print_left_out(name, features)


if __name__ == "__main__":
    main()
