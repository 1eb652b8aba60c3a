"""The pretrain stage: unlabelled tracks in, an encoder out."""

from collections.abc import Sequence

from genre_ray import progress, storage
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.models.frames import TrackFrames
from genre_ray.models.saved_encoder import SavedEncoder
from genre_ray.models.settings import Pretraining
from genre_ray.models.stacking import Shelf, pretrain_stack
from genre_ray.models.team import Team
from genre_ray.stages import cluster
from genre_ray.stages.extraction import features_of
from genre_ray.stages.settings import Resources
from genre_ray.stages.workers import on_workers
from genre_ray.stages.workspace import Workspace


@cluster.ray_scope()
def pretrain(
    source: storage.Uri,
    *,
    out: storage.Uri,
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    resources: Resources = Resources(),
) -> SavedEncoder:
    """Pre-train a stack of autoencoders on a feature set, or on audio, and save it at `out`."""
    space = Workspace.claim(out, "pretrain", resources, reading=source)
    (encoder,) = encoders_for(features_of(source, extraction, space), [pretraining], space)
    encoder.save(space.root)
    for layer in encoder.encoder.layers:
        progress.say(
            "Layer {inputs}→{units}: loss {loss:.4g} after {iterations} iterations,"
            " mean activation {mean_activation:.3f}".format(**layer.summary())
        )
    return encoder


def encoders_for(
    features: FeatureSet, recipes: Sequence[Pretraining], space: Workspace
) -> list[SavedEncoder]:
    """One encoder a recipe. The workers start once, and train only what the cache lacks."""
    shelf = shelf_for(features, space)
    missing = [recipe for recipe in dict.fromkeys(recipes) if not shelf.has(recipe)]
    if missing:
        tracks = TrackFrames.of_set(features)
        names_beta = len({recipe.beta for recipe in missing}) > 1

        def work(team: Team) -> None:
            for recipe in missing:
                title = f"Pre-training (β {recipe.beta:g})" if names_beta else "Pre-training"
                pretrain_stack(tracks, recipe, team, shelf, title=title)

        space.check_shared(FORMAT.uri(features.uri))
        on_workers(work, space.resources, cache=space.cache)
    loaded = {recipe: from_shelf(features, shelf, recipe) for recipe in set(recipes)}
    return [loaded[recipe] for recipe in recipes]


def shelf_for(features: FeatureSet, space: Workspace) -> Shelf:
    return Shelf(space.cache, features.fingerprint, space.logs, space.resources.checkpoint_seconds)


def from_shelf(features: FeatureSet, shelf: Shelf, recipe: Pretraining) -> SavedEncoder:
    heard = frozenset(features.tracks["audio_hash"].to_pylist())
    return SavedEncoder(shelf.get(recipe), features.settings, recipe, shelf.key(recipe), heard)
