"""What training takes in: features that suit the method, and an encoder or tracks to make one."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from genre_ray import progress, storage
from genre_ray.classifiers.methods import SHAPE, Training
from genre_ray.encoders.objectives import Objective, Pretraining
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.errors import GenreRayError
from genre_ray.evaluation.groups import copy_groups
from genre_ray.evaluation.labels import check_labels
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.recordings import Recordings
from genre_ray.features.settings import Extraction
from genre_ray.settings import option_name
from genre_ray.stages.extract import features_of
from genre_ray.stages.recipes import check_recipe, method_for, recipe_for
from genre_ray.stages.recordings import recordings_of
from genre_ray.stages.workspace import Workspace
from genre_ray.training.tracks import TrackFrames


@dataclass(frozen=True)
class Inputs:
    source: storage.Uri
    space: Workspace
    features: FeatureSet
    training: Training  # with the shape that pre-training gives the network
    encoder: SavedEncoder | None = None
    recipe: Pretraining | None = None  # to pre-train on `unlabelled`, or else in each fold
    unlabelled: FeatureSet | None = None

    @cached_property
    def recordings(self) -> Recordings:
        return recordings_of(self.features, self.space)

    @cached_property
    def copies(self) -> np.ndarray:
        return copy_groups(self.recordings)

    def pretrained_by(self, recipe: Pretraining) -> Inputs:
        recipe = recipe.sized_for(TrackFrames.of_set(self.unlabelled or self.features))
        return replace(self, training=self.training.on(recipe), recipe=recipe)

    def without_pretraining(self) -> Inputs:
        """The same layers from a random start, or the method's own if the objective chose them."""
        has_own = self.recipe and self.recipe.chosen.sizes_itself
        given = {k: v for k, v in self.training.given().items() if not (has_own and k in SHAPE)}
        return Inputs(self.source, self.space, self.features, Training(**given))

    def for_rival(self, method: str) -> Inputs:
        """For another method with its own defaults, pre-trained in the same way if it can be."""
        shared = {name: getattr(self.training, name) for name in ("precision", "seed")}
        shared |= self.training.labelling()
        rival, settings = Training(method=method, **shared), self.features.settings
        own, ours = rival.chosen, self.training.chosen
        if own.default_features != ours.default_features or not _suits(settings, rival):
            excerpt = settings.model_dump(exclude=set(settings.shaping()))
            features = gather(self.source, self.space, rival, Extraction(**excerpt)).features
            return Inputs(self.source, self.space, features, rival)
        rival = rival.sized_for(TrackFrames.of_set(self.features))
        plain = Inputs(self.source, self.space, self.features, rival)
        if own.takes_encoder and self.recipe:
            if not (self.recipe.chosen.sizes_itself or own.pools):
                recipe = self.recipe.with_(**{name: getattr(rival, name) for name in SHAPE})
            elif own.preferred_objective == ours.preferred_objective:
                recipe = self.recipe
            else:
                recipe = recipe_for(rival, Pretraining(seed=self.recipe.seed), settings)
            return replace(plain, unlabelled=self.unlabelled).pretrained_by(recipe)
        if own.takes_encoder and self.encoder and not rival.misfit(self.encoder.settings):
            return replace(plain, encoder=self.encoder)
        return plain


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
    if sum(map(bool, (encoder, unlabelled, in_folds))) > 1:
        raise GenreRayError("give only one of --encoder, --unlabelled and --pretrain-in-folds")
    space.check_replaces(training)
    stored, is_pretrained = SavedEncoder.load(encoder) if encoder else None, unlabelled or in_folds
    if stored:
        training = training.preferring(stored.settings.chosen.default_method).on(stored.settings)
    if not is_pretrained and (idle := pretraining.given().keys() - Objective.model_fields.keys()):
        progress.say(f"Nothing is pre-trained here, so {option_name(min(idle))} has no effect")

    ready = [stored_settings(uri) for uri in (source, unlabelled) if uri]
    decided = stored.extraction if stored else next(filter(None, ready), None)
    wanted = {"features": training.chosen.default_features} | extraction.given()
    if decided:
        shaping = decided.shaping()
        decided.require({k: v for k, v in extraction.given().items() if k in shaping}, "the input")
        wanted |= shaping
    if not _suits(extraction := Extraction(**wanted), training):
        raise GenreRayError(
            f"{training.method} needs {training.chosen.needs} features, not {extraction.features}"
        )
    if is_pretrained and pretraining.given().keys() - {"seed", "precision"}:
        training = method_for(training, pretraining)
    elif not stored:
        training = training.preferring(extraction.chosen.default_method)
    if recipe := recipe_for(training, pretraining, extraction) if is_pretrained else None:
        if in_folds and hasattr(recipe, "teacher"):
            raise GenreRayError("--pretrain-in-folds cannot distil: give --unlabelled instead")
        training.on(recipe)  # refuses another shape
        check_recipe(recipe, extraction, space)
    check = partial(check_labels, label=training.label, choice=training.tag_choice)
    features, others = features_of(source, extraction, space, check=check), None
    if unlabelled:
        like = Extraction(**features.settings.shaping()) if ready[1] else features.settings
        others = features_of(unlabelled, like, space, "extra")
    training = training.sized_for(TrackFrames.of_set(features))
    inputs = Inputs(source, space, features, training, stored, None, others)
    return inputs.pretrained_by(recipe) if recipe else inputs


def _suits(extraction: Extraction, training: Training) -> bool:
    return training.chosen.needs in (None, extraction.chosen.provides)


def stored_settings(uri: storage.Uri) -> Extraction | None:
    root = storage.absolute(uri)
    storage.check_access(root)
    return Extraction.stored(FORMAT.read(root)["settings"]) if FORMAT.is_at(root) else None
