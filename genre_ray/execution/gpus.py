"""The GPU that Ray gave the calling task or actor."""

from genre_ray.errors import GenreRayError


def device() -> str:
    import ray

    if not ray.get_gpu_ids():
        return "cpu"
    if found := problem():
        raise GenreRayError(found)
    return "cuda"


def problem() -> str | None:
    import torch

    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # the first is from a build without CUDA
        cause = str(error).strip().splitlines()[0].split(". ")[0]
        return f"Ray sees a GPU that torch {torch.__version__} cannot use ({cause})"
    return None
