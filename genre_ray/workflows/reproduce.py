"""Both papers' tables and figures, measured on the user's data beside the published figures."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from genre_ray import storage
from genre_ray.classifiers.methods import Training
from genre_ray.corpus.genres import GTZAN
from genre_ray.corpus.settings import Cataloguing
from genre_ray.encoders.objectives import Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import plots, report
from genre_ray.evaluation.settings import Splitting
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.settings import option_name, shown
from genre_ray.stages.arguments import Folder, Overwrite, Unlabelled
from genre_ray.stages.experiment import Experiment
from genre_ray.stages.inputs import gather
from genre_ray.stages.workspace import Workspace

_DEEPEST = (1000, 747, 625, 1000)
# Hidden layers, whether the row has the paper's asterisk, and its published error.
_KLEC_TABLE = [
    (4, False, 0.111),
    (4, True, 0.108),
    (3, False, 0.109),
    (2, False, 0.098),
    (1, False, 0.121),
]
_ASTERISK = {"momentum": 0.9, "batch": 160}  # "momentum and a larger batch size", with no figures
_KLEC_FIGURES = {"Figure 2: no pre-training": False, "Figure 3: pre-trained": True}
_CURVE_EPOCHS = 200

Published = tuple[str, int | None, float]  # method, epochs, published accuracy
_KAR_GENRES: list[Published] = [
    ("fft-dnn", 50, 0.48),
    ("fft-dnn", 500, 0.56),
    ("dnn-forest", 50, 0.62),
    ("dnn-forest", 500, 0.63),
    ("hmm-forest", None, 0.42),
]
_KAR_ARTISTS: list[Published] = [("fft-dnn", 50, 0.7573), ("dnn-forest", 50, 0.8738)]


@cluster.ray_scope()
def reproduce(
    source: Annotated[storage.Uri, Field(description="GTZAN, or any labelled audio")],
    *,
    out: Folder,
    unlabelled: Unlabelled = None,
    artists: Annotated[
        storage.Uri | None, Field(description="audio with artists, for Kar and Ahuja's Table 2")
    ] = None,
    paper: Annotated[
        Literal["both", "klec", "kar"], Field(description="whose experiments to run")
    ] = "both",
    max_epochs: Annotated[int, Field(ge=1, description="cut every training short here")] = 500,
    pretraining: Pretraining = Pretraining(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> dict[str, Any]:
    """Leave results.json and report.html in `out`. Finished folds and layers are not redone."""
    if paper != "kar" and not unlabelled:
        raise GenreRayError("Kleć and Koržinek pre-train: give --unlabelled, or use --paper kar")
    study = _Study(
        Workspace.claim("reproduce", source, out, resources, cataloguing, overwrite),
        max_epochs,
        pretraining.seed,
    )
    if max_epochs < 500:
        study.notes.append(f"Training was cut short at {max_epochs} epochs.")
    if paper != "kar":
        study.klec(source, unlabelled, pretraining)
    if paper != "klec":
        study.kar("Kar and Ahuja, Table 1", source, "genre", _KAR_GENRES)
        if artists:
            study.notes.append(
                "Table 2's artists are not the paper's, whose set was not published."
            )
            study.kar("Kar and Ahuja, Table 2", artists, "artist", _KAR_ARTISTS)
        else:
            study.notes.append("Kar and Ahuja's Table 2 was not run: it needs --artists.")

    results = {"notes": list(dict.fromkeys(study.notes)), "rows": study.rows}
    report.write_json(results, storage.join(study.space.root, "results.json"))
    page = report.render("reproduction.html", results=results, figures=study.figures)
    storage.write(storage.join(study.space.root, "report.html"), page)
    return results


@dataclass
class _Study:
    space: Workspace
    max_epochs: int
    seed: int
    notes: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    figures: dict[str, bytes] = field(default_factory=dict)

    def klec(
        self, source: storage.Uri, unlabelled: storage.Uri | None, pretraining: Pretraining
    ) -> None:
        recipe, method = pretraining.with_(layers=_DEEPEST), Training(method="sae-dnn")
        inputs = gather(source, self.space, method, Extraction(), recipe, unlabelled=unlabelled)
        base = Experiment.of(inputs, Splitting(split="random", seed=self.seed))
        base = base.without_test_tracks()
        assert base.inputs.unlabelled
        if not 9000 <= (count := len(base.inputs.unlabelled.tracks)) <= 11000:
            self.notes.append(
                f"Pre-training used {count:,} tracks, not the paper's 9,966 from Jamendo."
            )
        if changed := pretraining.chosen.model_dump(exclude_defaults=True, exclude={"seed"}):
            options = (f"{option_name(name)} {shown(value)}" for name, value in changed.items())
            self.notes.append(f"Pre-training departs from the defaults: {' '.join(options)}.")
        self.notes.append(
            "The row with * has a momentum of {momentum} and batches of {batch}.".format(
                **_ASTERISK
            )
        )

        def network(depth: int, **options: Any) -> Experiment:
            shape = {"layers": _DEEPEST[:depth], "context": recipe.context}
            training = self._training("sae-dnn", _CURVE_EPOCHS, **shape, **options)
            return replace(base, inputs=replace(base.inputs, training=training))

        for depth, has_asterisk, error in _KLEC_TABLE:
            experiment = network(depth, patience=1, **(_ASTERISK if has_asterisk else {}))
            name = _topology(depth) + "*" * has_asterisk
            self._add("Kleć and Koržinek, Table 1", name, 1 - error, experiment)
        curves: dict[str, dict[str, plots.History]] = {title: {} for title in _KLEC_FIGURES}
        for title, is_pretrained in _KLEC_FIGURES.items():
            for depth in range(1, len(_DEEPEST) + 1):
                one = replace(network(depth, patience=_CURVE_EPOCHS), folds=base.folds[:1])
                held_out = one.cross_validate([one.start if is_pretrained else None])
                curves[title][_topology(depth)] = held_out.histories[0]
        costs = (e["validation_loss"] for own in curves.values() for h in own.values() for e in h)
        top = max(costs)  # one scale, since the figures are there to be compared
        self.figures |= {title: plots.validation_costs(own, top) for title, own in curves.items()}

    def kar(self, table: str, source: storage.Uri, label: str, rows: list[Published]) -> None:
        for method, epochs, published in rows:
            training = self._training(method, epochs, label=label)
            inputs = gather(source, self.space, training, Extraction())
            experiment = Experiment.of(inputs, Splitting(split="holdout", seed=self.seed))
            self._add(
                table, f"{method}, {epochs} epochs" if epochs else method, published, experiment
            )

    def _training(self, method: str, epochs: int | None, **options: Any) -> Training:
        return Training(
            method=method, epochs=epochs and min(epochs, self.max_epochs), seed=self.seed, **options
        )

    def _add(self, table: str, name: str, published: float, experiment: Experiment) -> None:
        data, inputs = experiment.data, experiment.inputs
        if inputs.training.label == "genre" and not _is_gtzan(inputs.features):
            self.notes.append(
                f"These {len(data.targets):,} tracks in {len(data.task.classes)} genres are not"
                " the whole of GTZAN, so the figures cannot be compared with the published ones."
            )
        summary = experiment.summarise(experiment.cross_validate(), experiment.start)
        self.notes += summary.pop("notes")
        self.rows.append({"table": table, "experiment": name, "published": published} | summary)


def _topology(depth: int) -> str:
    return "/".join(map(str, (747, *_DEEPEST[:depth])))


def _is_gtzan(features: FeatureSet) -> bool:
    counts = Counter((genre or "").lower() for genre in features.index["genre"].to_pylist())
    return counts == dict.fromkeys(GTZAN.values(), 100)
