"""What training takes in: features that suit the method, and an encoder or tracks to make one."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from genre_ray import progress, storage
from genre_ray.errors import GenreRayError
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.models.saved_encoder import SavedEncoder, check_takes_encoder
from genre_ray.models.settings import METHODS, Pretraining, Training
from genre_ray.settings import option_name
from genre_ray.stages.extraction import features_of
from genre_ray.stages.pretraining import encoders_for
from genre_ray.stages.workspace import Workspace


@dataclass(frozen=True)
class Inputs:
    features: FeatureSet
    encoder: SavedEncoder | None
    unlabelled: FeatureSet | None
    recipe: Pretraining

    def pretrained(self, space: Workspace) -> SavedEncoder | None:
        """The given encoder, or one trained now on the unlabelled tracks."""
        if self.unlabelled:
            return encoders_for(self.unlabelled, [self.recipe], space)[0]
        return self.encoder


def gather(
    source: storage.Uri,
    space: Workspace,
    training: Training,
    extraction: Extraction,
    pretraining: Pretraining = Pretraining(),
    *,
    encoder: storage.Uri | None = None,
    unlabelled: storage.Uri | None = None,
    in_folds: bool = False,
) -> Inputs:
    """Check that the inputs fit each other, then extract whatever is still audio."""
    ways = sum(map(bool, (encoder, unlabelled, in_folds)))
    if ways > 1:
        raise GenreRayError("give only one of --encoder, --unlabelled and --pretrain-in-folds")
    if ways:
        check_takes_encoder(training)
    own_options = pretraining.given().keys() - Training.model_fields.keys()
    if own_options and not (ways and not encoder):
        progress.say(
            f"Nothing is pre-trained here, so {option_name(min(own_options))} has no effect"
        )
    stored = SavedEncoder.load(encoder) if encoder else None
    if stored:
        stored.check_suits(training)

    ready = [_settings_at(uri) for uri in (source, unlabelled) if uri]
    decided = stored.extraction if stored else next(filter(None, ready), None)
    wanted = extraction.given()
    if decided:
        decided.require({k: v for k, v in wanted.items() if k in decided.shaping()}, "the input")
        wanted |= decided.shaping()
    kinds = METHODS[training.method].features
    if wanted.setdefault("features", kinds[0]) not in kinds:
        raise GenreRayError(
            f"{training.method} needs {' or '.join(kinds)} features, not {wanted['features']}"
        )
    features = features_of(source, Extraction(**wanted), space)

    recipe = pretraining
    if ways:
        shape = {name: training.value(name) for name in ("layers", "context")}
        recipe = Pretraining(**(shape | pretraining.given()))
    others = None
    if unlabelled:
        like = Extraction(**features.settings.shaping()) if ready[1] else features.settings
        others = features_of(unlabelled, like, space)
    return Inputs(features, stored, others, recipe)


def without_labelled(inputs: Inputs) -> tuple[Inputs, list[str]]:
    """Take every labelled recording out of the unlabelled set, and say so. Each is a test track."""
    if not inputs.unlabelled:
        return inputs, []
    others, labelled = inputs.unlabelled.tracks, inputs.features.tracks
    is_shared = np.logical_or(
        *(pc.is_in(others[name], labelled[name]).to_numpy() for name in ("audio_hash", "location"))
    )
    if is_shared.all():
        raise GenreRayError(
            "every unlabelled track is also a labelled one, so pre-training would hear the test"
            " tracks: give other music, or use `evaluate --pretrain-in-folds`"
        )
    note = (
        f"{is_shared.sum()} unlabelled tracks are also labelled ones, and were not pre-trained on."
    )
    kept = replace(inputs.unlabelled, index=others.filter(~is_shared))
    return replace(inputs, unlabelled=kept), [note] if is_shared.any() else []


def _settings_at(uri: storage.Uri) -> Extraction | None:
    root = storage.absolute(uri)
    storage.check_access(root)
    return Extraction(**FORMAT.read(root)["settings"]) if FORMAT.is_at(root) else None
