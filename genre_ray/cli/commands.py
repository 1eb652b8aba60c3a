"""The commands: each names its stage, and how its result is shown."""

from genre_ray.cli import results
from genre_ray.cli.options import Command

_TRAINING_ONLY = ("workers", "memory_gb", "checkpoint_seconds", "tasks_per_gpu")
_LABELLING = ("label_level", "genre_from_tags")
_SWEPT = (
    "beta",
    "layers",
    "rho",
    "weight_decay",
    "autoencoder",
    "noise",
    "context",
    "temperature",
    "transpose",
)

COMMANDS = [
    Command(
        "demo",
        "Run the whole job on generated music.",
        "--out genre-ray-demo",
        "workflows.demo:demo",
        results.demo,
    ),
    Command(
        "run",
        "Extract, sweep, pre-train, cross-validate and train a model.",
        "music --unlabelled more-music --out out",
        "workflows.run:run",
        results.run,
    ),
    Command(
        "catalog",
        "List tracks in a table.",
        "music --tags --out tracks.csv",
        "stages.catalog:catalog",
        results.catalog,
    ),
    Command(
        "extract",
        "Compute features. A rerun does only what is missing.",
        "s3://bucket/music --out s3://bucket/features",
        "stages.extract:extract",
        results.features,
        hidden={"resources": (*_TRAINING_ONLY, "cache")},
    ),
    Command(
        "pretrain",
        "Pre-train an encoder.",
        "features --layers 1000,747 --beta 3 --out encoder",
        "stages.pretrain:pretrain",
        results.encoder,
        hidden={"cataloguing": _LABELLING},
    ),
    Command(
        "sweep",
        "Search β, topology or augmentation with logistic-regression probes.",
        "features --beta 1,3,10 --layers 1000/1000,747 --out sweep",
        "stages.sweep:sweep",
        results.sweep,
        hidden={"pretraining": _SWEPT, "extraction": ["hf_layers"], "resources": ["workers"]},
    ),
    Command(
        "finetune",
        "Train a classifier and save it.",
        "features --encoder encoder --out model",
        "stages.finetune:finetune",
        results.model,
        hidden={"splitting": ["folds"]},
    ),
    Command(
        "evaluate",
        "Cross-validate a method, or score a saved model, and write a report.",
        "music --compare scattering-svm --out results",
        "stages.evaluate:evaluate",
        results.evaluation,
    ),
    Command(
        "reproduce",
        "Run both papers' experiments.",
        "gtzan --unlabelled jamendo.csv --out papers",
        "workflows.reproduce:reproduce",
        results.reproduction,
        hidden={"pretraining": ["layers"]},
    ),
    Command(
        "predict",
        "Label tracks with a model.",
        "out/model song.mp3 albums --out labels.csv",
        "stages.predict:predict",
        results.predictions,
        hidden={"resources": _TRAINING_ONLY, "cataloguing": _LABELLING},
    ),
    Command(
        "embed",
        "Write one vector a track.",
        "out/model music --out vectors.parquet",
        "stages.embed:embed",
        results.embeddings,
        hidden={"resources": _TRAINING_ONLY, "cataloguing": _LABELLING},
    ),
    Command(
        "similar",
        "Find the nearest tracks among those that `embed` wrote.",
        "vectors.parquet song.mp3 --top 5",
        "stages.similar:similar",
        results.neighbours,
        hidden={"resources": _TRAINING_ONLY},
    ),
    Command(
        "serve",
        "Answer over HTTP, and show a page to drop songs on.",
        "out/model --vectors vectors.parquet --port 8000",
        "serving.command:serve",
        results.stopped,
        hidden={"resources": (*_TRAINING_ONLY, "cache", "device")},
    ),
    Command(
        "audit",
        "List copies, likely mislabels, bad files and accidents.",
        "music --out audit",
        "stages.audit:audit",
        results.findings,
    ),
    Command(
        "inspect",
        "Describe what is at a path, or compare several runs.",
        "features --verify",
        "stages.inspect:inspect",
        results.facts,
    ),
    Command(
        "prune",
        "Delete the shards that a feature set no longer uses.",
        "features",
        "stages.prune:prune",
        results.pruned,
    ),
    Command(
        "head",
        "Start a local Ray head that takes submitted jobs.",
        "--port 8265",
        None,
        results.head,
    ),
]
