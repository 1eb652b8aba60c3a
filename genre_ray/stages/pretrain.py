"""The pretrain stage: unlabelled tracks in, an encoder out."""

import math
from collections.abc import Sequence
from dataclasses import replace

from genre_ray.corpus.settings import Cataloguing
from genre_ray.encoders.cache import EncoderCache
from genre_ray.encoders.objectives import Pretraining
from genre_ray.encoders.saved import SavedEncoder
from genre_ray.execution import cluster
from genre_ray.execution.settings import Resources
from genre_ray.execution.train import on_workers
from genre_ray.features.feature_set import FORMAT, FeatureSet
from genre_ray.features.settings import Extraction
from genre_ray.stages.arguments import Folder, Overwrite, Source
from genre_ray.stages.extract import features_of
from genre_ray.stages.recordings import recordings_of
from genre_ray.stages.workspace import Workspace
from genre_ray.training.tracks import TrackFrames
from genre_ray.training.workers import Workers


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
    features = features_of(source, extraction, space, "unlabelled")
    (encoder,) = encoders_for(features, [pretraining], space)
    encoder.save(space.root)
    return encoder


def encoders_for(
    features: FeatureSet, recipes: Sequence[Pretraining], space: Workspace
) -> list[SavedEncoder]:
    """One encoder a recipe. The workers start once, and train only what the cache lacks."""
    cache, tracks = cache_for(features, space), TrackFrames.of_set(features)
    objectives = {recipe: recipe.chosen for recipe in recipes}
    missing = [objective for objective in objectives.values() if not cache.has(objective)]

    def work(workers: Workers) -> None:
        for number, objective in enumerate(missing, start=1):
            title = f"Pre-training {number} of {len(missing)}," if missing[1:] else "Pre-training"
            replace(cache, title=title).trained(objective, tracks, workers)

    if missing:
        space.check_shared(FORMAT.uri(features.uri))
        on_workers(work, space.resources, seconds=math.inf, cache=space.cache)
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


def cache_for(features: FeatureSet, space: Workspace) -> EncoderCache:
    seconds = space.resources.checkpoint_seconds
    return EncoderCache(space.cache, features.fingerprint, space.logs, seconds)
