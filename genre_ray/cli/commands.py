"""The commands. Each imports its stage only when it runs, so that --help is instant."""

from collections import Counter
from contextlib import suppress
from typing import Any

from genre_ray import storage
from genre_ray.cli import arguments
from genre_ray.cli.options import Command
from genre_ray.cli.terminal import Terminal
from genre_ray.corpus.settings import Cataloguing
from genre_ray.errors import GenreRayError
from genre_ray.evaluation.settings import Splitting
from genre_ray.features.settings import Extraction
from genre_ray.models.settings import Pretraining, Training
from genre_ray.settings import Settings
from genre_ray.stages.settings import Resources, Search


def _demo(terminal: Terminal, own: arguments.Demo) -> None:
    from genre_ray.cli.results import show_run
    from genre_ray.workflows.demonstration import demo

    show_run(terminal, demo(**dict(own)), storage.join(own.out, "run"))


def _run(terminal: Terminal, own: arguments.Run, *settings: Settings) -> None:
    from genre_ray.cli.results import show_run
    from genre_ray.workflows.pipeline import run

    show_run(terminal, run(**dict(own), **_named(*settings)), own.out)


def _catalog(terminal: Terminal, own: arguments.Catalog, settings: Cataloguing) -> None:
    from genre_ray.corpus import listing, tables
    from genre_ray.corpus.sources import read_catalog
    from genre_ray.stages.cluster import check_durable

    out = check_durable(own.out)
    tables.check_writable(out)
    if not own.source.startswith("jamendo:") and out == storage.absolute(own.source):
        raise GenreRayError(f"{own.out} is the input as well: writing it would destroy it")
    catalog = read_catalog(own.source, settings)
    listing.write_listing(catalog, out)
    genres = catalog["genre"].to_pylist()
    terminal.table(["genre", "tracks"], Counter(filter(None, genres)).most_common(30))
    tags = catalog["tags"].to_pylist()
    tagged = sum(bool(names) and not genre for genre, names in zip(genres, tags, strict=True))
    terminal.print(
        f"Wrote {len(catalog):,} tracks to {own.out}. {genres.count(None):,} are unlabelled"
        + (
            f", {tagged:,} of them because their tags give several genres or none."
            if tagged
            else "."
        )
    )


def _extract(terminal: Terminal, own: arguments.Extract, *settings: Settings) -> None:
    from genre_ray.stages.extraction import extract

    found = extract(**dict(own), **_named(*settings))
    terminal.print(
        f"Feature set: {own.out} ({len(found.tracks):,} tracks, {len(found.failures):,} failed)"
    )


def _pretrain(terminal: Terminal, own: arguments.Pretrain, *settings: Settings) -> None:
    from genre_ray.stages.pretraining import pretrain

    pretrain(**dict(own), **_named(*settings))
    terminal.print(f"Encoder: {own.out}")


def _sweep(terminal: Terminal, own: arguments.Sweep, *settings: Settings) -> None:
    from genre_ray.cli.results import show_sweep
    from genre_ray.stages.sweeping import sweep

    show_sweep(terminal, sweep(**dict(own), **_named(*settings)), own.out)


def _finetune(terminal: Terminal, own: arguments.Finetune, *settings: Settings) -> None:
    from genre_ray.stages.finetuning import finetune

    finetune(**dict(own), **_named(*settings))
    terminal.print(f"Model: {own.out}")


def _evaluate(terminal: Terminal, own: arguments.Evaluate, *settings: Settings) -> None:
    from genre_ray.cli.results import show_evaluation
    from genre_ray.stages.cross_validation import evaluate

    show_evaluation(terminal, evaluate(**dict(own), **_named(*settings)), own.out)


def _reproduce(terminal: Terminal, own: arguments.Reproduce, *settings: Settings) -> None:
    from genre_ray.cli.results import show_reproduction
    from genre_ray.workflows.reproduction import reproduce

    show_reproduction(terminal, reproduce(**dict(own), **_named(*settings)), own.out)


def _predict(terminal: Terminal, own: arguments.Predict, resources: Resources) -> None:
    _start_decoder()
    from genre_ray.cli.listening import predict_command

    predict_command(terminal, own, resources)


def _embed(terminal: Terminal, own: arguments.Embed, resources: Resources) -> None:
    _start_decoder()
    from genre_ray.cli.listening import require_any_result
    from genre_ray.stages.prediction import embed

    require_any_result(embed(**dict(own), resources=resources))


def _start_decoder() -> None:
    """So that it starts up while this process imports torch."""
    from genre_ray.corpus.decoder import idle_decoder

    with idle_decoder() as decoder:
        decoder.start()


def _inspect(terminal: Terminal, own: arguments.Inspect) -> None:
    from genre_ray.cli.inspection import inspect_command

    inspect_command(terminal, own)


def _head(terminal: Terminal, own: arguments.Head) -> None:
    from genre_ray.stages.cluster import LOOPBACK_SWITCH, local_head, watch_head

    with local_head(own.port) as address, suppress(KeyboardInterrupt):
        terminal.print("Ray is up until you press Ctrl-C. To use it from another shell:")
        terminal.print(f"export RAY_API_SERVER_ADDRESS=http://127.0.0.1:{own.port}")
        terminal.print(f"export RAY_ADDRESS={address} {LOOPBACK_SWITCH}=0")
        watch_head()
    terminal.say("Ray has stopped.")


def _named(*settings: Settings) -> dict[str, Any]:
    """A stage's keyword for a settings class is the class's name in lower case."""
    return {type(each).__name__.lower(): each for each in settings}


_TRAINING_ONLY = ("workers", "memory_gb", "checkpoint_seconds", "tasks_per_gpu")

COMMANDS = [
    Command(
        "demo",
        "Run the whole job on generated music.",
        "--out genre-ray-demo",
        _demo,
        [arguments.Demo],
        positional=(),
    ),
    Command(
        "run",
        "Extract, sweep, pre-train, cross-validate and train a model.",
        "music --unlabelled more-music --out out",
        _run,
        [arguments.Run, Training, Splitting, Pretraining, Extraction, Resources],
    ),
    Command(
        "catalog",
        "List tracks in a table.",
        "music --tags --out tracks.csv",
        _catalog,
        [arguments.Catalog, Cataloguing],
    ),
    Command(
        "extract",
        "Compute features. A rerun does only what is missing.",
        "s3://bucket/music --out s3://bucket/features",
        _extract,
        [arguments.Extract, Extraction, Resources],
        hidden={Resources: (*_TRAINING_ONLY, "cache")},
    ),
    Command(
        "pretrain",
        "Pre-train a stack of autoencoders.",
        "features --layers 1000,747 --beta 3 --out encoder",
        _pretrain,
        [arguments.Pretrain, Pretraining, Extraction, Resources],
    ),
    Command(
        "sweep",
        "Search β and topology with logistic-regression probes.",
        "features --beta 1,3,10 --layers 1000/1000,747 --out sweep",
        _sweep,
        [arguments.Sweep, Search, Pretraining, Extraction, Resources],
        hidden={Pretraining: Search.model_fields, Resources: ["workers"]},
    ),
    Command(
        "finetune",
        "Train a classifier on every labelled track.",
        "features --encoder encoder --out model",
        _finetune,
        [arguments.Finetune, Training, Pretraining, Extraction, Resources],
    ),
    Command(
        "evaluate",
        "Cross-validate a method and write a report.",
        "music --compare scattering-svm --out results",
        _evaluate,
        [arguments.Evaluate, Training, Splitting, Pretraining, Extraction, Resources],
    ),
    Command(
        "reproduce",
        "Run both papers' experiments.",
        "gtzan --unlabelled jamendo.csv --out papers",
        _reproduce,
        [arguments.Reproduce, Pretraining, Resources],
        hidden={Pretraining: ["layers"]},
    ),
    Command(
        "predict",
        "Label tracks with a model.",
        "out/model song.mp3 albums --out labels.csv",
        _predict,
        [arguments.Predict, Resources],
        positional=("model", "sources"),
        hidden={Resources: _TRAINING_ONLY},
    ),
    Command(
        "embed",
        "Write one vector a track.",
        "out/model music --out vectors.parquet",
        _embed,
        [arguments.Embed, Resources],
        positional=("model", "sources"),
        hidden={Resources: _TRAINING_ONLY},
    ),
    Command(
        "inspect",
        "Describe what is at a path.",
        "features --verify",
        _inspect,
        [arguments.Inspect],
        positional=("path",),
    ),
    Command(
        "head",
        "Start a local Ray head that takes submitted jobs.",
        "--port 8265",
        _head,
        [arguments.Head],
        positional=(),
    ),
]
