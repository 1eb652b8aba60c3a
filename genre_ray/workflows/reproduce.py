"""Both papers' tables and figures, measured on the user's data beside the published figures."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from genre_ray import storage
from genre_ray.corpus.genres import GTZAN
from genre_ray.errors import GenreRayError
from genre_ray.evaluation import metrics, plots, report
from genre_ray.evaluation.settings import Splitting
from genre_ray.evaluation.splits import labelled
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.models.settings import MethodName, Pretraining, Training
from genre_ray.stages import cluster
from genre_ray.stages.cross_validation import cross_validate
from genre_ray.stages.fitting import Start
from genre_ray.stages.inputs import gather, without_labelled
from genre_ray.stages.pretraining import encoders_for
from genre_ray.stages.settings import Resources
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
_CURVE_EPOCHS = 200

Experiment = tuple[MethodName, int | None, float]  # method, epochs, published accuracy
_KAR_GENRES: list[Experiment] = [
    ("fft-dnn", 50, 0.48),
    ("fft-dnn", 500, 0.56),
    ("dnn-forest", 50, 0.62),
    ("dnn-forest", 500, 0.63),
    ("hmm-forest", None, 0.42),
]
_KAR_ARTISTS: list[Experiment] = [("fft-dnn", 50, 0.7573), ("dnn-forest", 50, 0.8738)]


@cluster.ray_scope()
def reproduce(
    source: storage.Uri,
    *,
    out: storage.Uri,
    unlabelled: storage.Uri | None = None,
    artists: storage.Uri | None = None,
    paper: Literal["both", "klec", "kar"] = "both",
    max_epochs: int = 500,
    pretraining: Pretraining = Pretraining(),
    resources: Resources = Resources(),
) -> dict[str, Any]:
    """Leave results.json and report.html in `out`. Finished folds and layers are not redone."""
    if paper != "kar" and not unlabelled:
        raise GenreRayError("Kleć and Koržinek pre-train: give --unlabelled, or use --paper kar")
    study = _Study(
        Workspace.claim(out, "reproduce", resources, reading=source), max_epochs, pretraining.seed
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
        gathered = gather(
            source, self.space, Training(method="sae-dnn"), Extraction(), unlabelled=unlabelled
        )
        inputs, overlap = without_labelled(gathered)
        assert inputs.unlabelled
        self.notes += overlap
        if not 9000 <= (count := len(inputs.unlabelled.tracks)) <= 11000:
            self.notes.append(
                f"Pre-training used {count:,} tracks, not the paper's 9,966 from Jamendo."
            )
        if changed := pretraining.model_dump(exclude_defaults=True, exclude={"seed"}):
            self.notes.append(f"Pre-training departs from the defaults: {changed}.")
        (encoder,) = encoders_for(
            inputs.unlabelled, [pretraining.with_(layers=_DEEPEST)], self.space
        )

        for depth, has_asterisk, error in _KLEC_TABLE:
            options = _ASTERISK if has_asterisk else {}
            training = self._training(
                "sae-dnn", _CURVE_EPOCHS, layers=_DEEPEST[:depth], patience=1, **options
            )
            name = _topology(depth) + "*" * has_asterisk
            self._add(
                "Kleć and Koržinek, Table 1",
                name,
                1 - error,
                inputs.features,
                training,
                "random",
                encoder,
            )

        data = labelled(inputs.features.tracks, "genre", Splitting(split="random", seed=self.seed))
        for title, start in (
            ("Figure 2: no pre-training", None),
            ("Figure 3: pre-trained", encoder),
        ):
            histories = {}
            for depth in range(1, len(_DEEPEST) + 1):
                training = self._training(
                    "sae-dnn", _CURVE_EPOCHS, layers=_DEEPEST[:depth], patience=_CURVE_EPOCHS
                )
                outcome = cross_validate(
                    inputs.features, data, data.folds()[:1], [start], training, self.space
                )
                histories[_topology(depth)] = outcome.histories[0]
            self.figures[title] = plots.validation_costs(histories, title)

    def kar(
        self, table: str, source: storage.Uri, label: str, experiments: list[Experiment]
    ) -> None:
        features: dict[bool, FeatureSet] = {}
        for method, epochs, published in experiments:
            training = self._training(method, epochs, label=label)
            if bool(epochs) not in features:  # the networks share spectra; the HMMs have MFCCs
                features[bool(epochs)] = gather(source, self.space, training, Extraction()).features
            name = f"{method}, {epochs} epochs" if epochs else method
            self._add(table, name, published, features[bool(epochs)], training, "holdout", None)

    def _training(self, method: MethodName, epochs: int | None, **options: Any) -> Training:
        return Training(
            method=method, epochs=epochs and min(epochs, self.max_epochs), seed=self.seed, **options
        )

    def _add(
        self,
        table: str,
        name: str,
        published: float,
        features: FeatureSet,
        training: Training,
        split: Literal["random", "holdout"],
        start: Start,
    ) -> None:
        data = labelled(features.tracks, training.label, Splitting(split=split, seed=self.seed))
        if training.label == "genre" and not _is_gtzan(features):
            self.notes.append(
                f"These {len(data.labels):,} tracks in {len(data.classes)} genres are not GTZAN, so"
                " the measured figures cannot be compared with the published ones."
            )
        folds = data.folds()
        outcome = cross_validate(features, data, folds, [start] * len(folds), training, self.space)
        heading = {"table": table, "experiment": name, "published": published}
        self.rows.append(
            heading
            | {"split_description": data.describe(folds)}
            | metrics.score(outcome, data.classes)
        )


def _topology(depth: int) -> str:
    return "/".join(map(str, (747, *_DEEPEST[:depth])))


def _is_gtzan(features: FeatureSet) -> bool:
    counts = Counter((genre or "").lower() for genre in features.index["genre"].to_pylist())
    return counts == dict.fromkeys(GTZAN.values(), 100)
