"""The row of `benchmarks.speed` for work on a stored library, through each interface."""

from functools import partial

import genre_ray
from benchmarks.clocks import side_by_side, timed
from benchmarks.measure import command
from benchmarks.pretraining.sets import copies_among
from benchmarks.tags_scale import generate
from genre_ray.features.feature_set import FeatureSet
from tests.service import Service

_TAGS = 50


def library(inputs):
    """On short, generated tracks, with a model of their tags."""
    for count in (inputs.tracks // 40, inputs.tracks // 4):
        print(f"a library of {count:,} tracks")
        work = inputs.work / f"library-{count}"
        generate(features := str(work / "features"), count, _TAGS)
        model, vectors = work / "finetune", work / "embed.parquet"
        tags = genre_ray.Training(label="tags")
        _both(work, "finetune", [features], ["--label", "tags"], training=tags)
        _both(work, "audit", [features])
        _both(work, "evaluate", [features], ["--model", model], model=model)
        _both(work, "predict.parquet", [model, features])
        _both(work, "embed.parquet", [model, features])
        _both(work, "similar.csv", [vectors, f"{0:024x}"])
        finding, _ = timed(partial(copies_among, [FeatureSet.open(features)]))
        print(f"  finding copies: {finding:.2f} s")
        with Service(model, "--vectors", vectors) as service:
            song = inputs.songs[0].read_bytes()
            paths = ("/predict", "/similar")
            times = side_by_side(*(partial(_post, service, p, song) for p in paths), rounds=15)
        print("  over HTTP: /predict {:.3f} s, /similar {:.3f} s".format(*times))


def _both(work, out, arguments, options=(), **keywords):
    name = out.partition(".")[0]
    whole = command(name, *arguments, *options, "--out", work / out)
    function = partial(getattr(genre_ray, name), *arguments, out=work / f"own-{out}", **keywords)
    print(f"  {name}: {whole:.1f} s by command, {timed(function)[0]:.2f} s in Python")


def _post(service, path, content):
    service.post(path, content).raise_for_status()
