"""How a method is pre-trained: the objective that suits it, and a size that suits the tracks."""

from genre_ray.classifiers.methods import SHAPE, Training
from genre_ray.encoders.objectives import OBJECTIVES, Pretraining
from genre_ray.errors import GenreRayError
from genre_ray.features.settings import Extraction
from genre_ray.stages.teaching import check_teacher
from genre_ray.stages.workspace import Workspace


def recipe_for(training: Training, pretraining: Pretraining, extraction: Extraction) -> Pretraining:
    """The method's preferred objective, unless something that is given asks for another."""
    training.check_takes_encoder()
    given = {name: value for name, value in training.given().items() if name in SHAPE}
    given |= pretraining.given()
    preferred = OBJECTIVES[name := training.chosen.preferred_objective]
    is_suited = preferred.needs in (None, extraction.chosen.provides)
    if is_suited and given.keys() <= preferred.model_fields.keys() - {*SHAPE}:
        given["objective"] = name
    if OBJECTIVES[given.get("objective", pretraining.objective)].sizes_itself:
        return Pretraining(**given)
    return Pretraining(**{name: getattr(training, name) for name in SHAPE} | given)


def method_for(training: Training, pretraining: Pretraining) -> Training:
    """That which the objective needs, unless another is asked for. --layers is then its alone."""
    if not (method := pretraining.chosen.default_method):
        return training
    own = pretraining.given().keys() & {*SHAPE}
    return Training(**{k: v for k, v in training.given().items() if k not in own}).preferring(
        method
    )


def check_recipe(recipe: Pretraining, extraction: Extraction, space: Workspace) -> None:
    if (needs := recipe.chosen.needs) not in (None, extraction.chosen.provides):
        raise GenreRayError(
            f"--objective {recipe.objective} needs {needs} features, not {extraction.features}"
        )
    if teacher := getattr(recipe, "teacher", None):
        check_teacher(teacher, space)
