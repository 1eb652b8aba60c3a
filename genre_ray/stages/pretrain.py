"""The pretrain stage: unlabelled tracks in, an encoder out."""

from collections.abc import Sequence
from dataclasses import replace

from genre_ray.corpus.settings import Cataloguing
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.objectives import Pretraining
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.execution.train import on_workers
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.stages.arguments import Folder, Overwrite, Source
from genre_ray.stages.extract import features_of
from genre_ray.stages.inputs import stored_settings
from genre_ray.stages.recipes import check_recipe
from genre_ray.stages.recordings import recordings_of
from genre_ray.stages.teaching import taught
from genre_ray.stages.workspace import Workspace
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers
from genre_ray.training.workload import Workload


@cluster.ray_scope()
def pretrain(
    source: Source,
    *,
    out: Folder,
    pretraining: Pretraining = Pretraining(),
    extraction: Extraction = Extraction(),
    cataloguing: Cataloguing = Cataloguing(),
    resources: Resources = Resources(),
    overwrite: Overwrite = False,
) -> SavedEncoder:
    """Pre-train an encoder on a feature set, or on audio, and save it at `out`."""
    space = Workspace.claim("pretrain", source, out, resources, cataloguing, overwrite)
    check_recipe(pretraining, stored_settings(source) or extraction, space)
    features = features_of(source, extraction, space, "unlabelled")
    (encoder,) = encoders_for(
        features, [pretraining.sized_for(TrackFrames.of_set(features))], space
    )
    encoder.save(space.root)
    return encoder


def encoders_for(
    features: FeatureSet, recipes: Sequence[Pretraining], space: Workspace
) -> list[SavedEncoder]:
    """One encoder a recipe, all of one objective. Workers start once, for what is not cached."""
    cache, tracks = material_for(features, recipes[0], space)
    objectives = {recipe: recipe.chosen for recipe in recipes}
    missing = [objective for objective in objectives.values() if not cache.has(objective)]

    def work(workers: Workers) -> None:
        for number, objective in enumerate(missing, start=1):
            title = f"Pre-training {number} of {len(missing)}," if missing[1:] else "Pre-training"
            replace(cache, title=title).trained(objective, tracks, workers)

    if missing:
        load = Workload.joined(objective.workload(tracks) for objective in missing)
        shared = space.shared(features.uri)
        on_workers(work, space.resources, load, seconds=load.core_seconds(), shared=shared)
    heard = recordings_of(features, space)
    saved = {
        recipe: SavedEncoder(
            cache.get(objective, tracks.layout),
            features.settings,
            recipe,
            cache.key(objective),
            heard,
        )
        for recipe, objective in objectives.items()
    }
    return [saved[recipe] for recipe in recipes]


def material_for(
    features: FeatureSet, recipe: Pretraining, space: Workspace
) -> tuple[EncoderCache, TrackFrames]:
    """What the recipe's objective trains on, and the cache of what was trained on that."""
    tracks, key = TrackFrames.of_set(features), features.fingerprint
    if teacher := getattr(recipe, "teacher", None):
        tracks, key = taught(features, teacher, space)
    return EncoderCache(space.cache, key, space.logs, space.resources.checkpoint_seconds), tracks
