"""A pretrained encoder, run as far as the last layer that is needed."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

from genre_ray.errors import GenreRayError
from genre_ray.features.pretrained.checkpoint import Checkpoint
from genre_ray.features.pretrained.families import FAMILIES
from genre_ray.precision import has_bfloat16
from genre_ray.wording import first_line, some

_WHISPER_STRIDE = 320  # samples a position
_UNUSED_WEIGHTS = ("masked_spec_embed",)  # only pre-training reads it, and many files lack it


class _DeepEnoughError(Exception):
    """Ends a forward pass."""


class Network:
    """(windows, samples) -> (windows, columns): each layer's mean, then its deviation."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        folder: Path,
        layers: tuple[int, ...],
        *,
        precision: str,
        device: str,
    ) -> None:
        is_low = precision != "float32" and has_bfloat16(device)
        self._dtype, self._device = torch.bfloat16 if is_low else torch.float32, device
        self._layers, self._moments = layers, list[torch.Tensor]()
        self._lock = threading.Lock()  # a pass leaves its results in `_moments`
        try:
            with _quiet():
                self._model = _load(checkpoint, folder, max(1, *layers), self._dtype).to(device)
                self._inputs = _preprocessor(checkpoint, folder, self._model.config, device)
            blocks = self._model.get_submodule(FAMILIES[checkpoint.family].blocks)
        except GenreRayError, MemoryError, torch.OutOfMemoryError:
            raise
        except Exception as error:  # whatever a stranger's files make transformers raise
            raise GenreRayError(
                f"hf:{checkpoint.source} does not load: {first_line(error)}"
            ) from None
        for layer in layers:
            if layer:
                blocks[layer - 1].register_forward_hook(lambda _, __, output: self._pool(output))
            else:
                blocks[0].register_forward_pre_hook(lambda _, inputs: self._pool(inputs))

    @torch.inference_mode()
    def __call__(self, windows: np.ndarray) -> np.ndarray:
        inputs = self._inputs(windows).to(self._device, self._dtype)
        with self._lock:
            self._moments.clear()
            with suppress(_DeepEnoughError):
                self._model(**inputs)
            return torch.cat(self._moments, 1).cpu().numpy()

    def _pool(self, states: torch.Tensor | tuple[torch.Tensor, ...]) -> None:
        """Over the positions of (windows, positions, units)."""
        values = (states if isinstance(states, torch.Tensor) else states[0]).float()
        mean = values.mean(1, keepdim=True)
        self._moments += [mean[:, 0], (values - mean).square_().mean(1).sqrt_()]
        if len(self._moments) == 2 * len(self._layers):
            raise _DeepEnoughError


def _load(checkpoint: Checkpoint, folder: Path, depth: int, dtype: torch.dtype) -> Any:
    family, is_clap = FAMILIES[checkpoint.family], checkpoint.family == "clap"
    trust = {"trust_remote_code": checkpoint.has_own_code}
    config = transformers.AutoConfig.from_pretrained(folder, **trust)
    if is_clap:
        config = getattr(config, "audio_config", config)
    else:
        config.num_hidden_layers = depth
    has_fused_attention = not (is_clap or checkpoint.has_own_code or config.model_type == "wavlm")
    model, report = resolve_name(family.model_class).from_pretrained(
        folder,
        config=config,
        dtype=dtype,
        key_mapping=family.renames,
        # Left open, the config could name a kernel to download and run.
        attn_implementation="sdpa" if has_fused_attention else "eager",
        output_loading_info=True,
        **trust,
    )
    if missing := [name for name in report["missing_keys"] if not name.endswith(_UNUSED_WEIGHTS)]:
        # transformers would fill them with random numbers.
        raise GenreRayError(f"hf:{checkpoint.source} lacks the weights {some(sorted(missing))}")
    if checkpoint.family == "whisper":  # it insists on as many positions as it has codes for
        config = model.config
        config.max_source_positions = checkpoint.window // _WHISPER_STRIDE
        codes = model.embed_positions.weight[: config.max_source_positions]
        model.embed_positions = nn.Embedding.from_pretrained(codes)
    return model.eval()


def _preprocessor(checkpoint: Checkpoint, folder: Path, config: Any, device: str) -> Any:
    options: dict[str, Any] = {"sampling_rate": checkpoint.sample_rate, "return_tensors": "pt"}
    if checkpoint.family == "whisper":
        options |= {"max_length": checkpoint.window, "device": device}
    own = transformers.AutoFeatureExtractor.from_pretrained(
        folder, trust_remote_code=checkpoint.has_own_code
    )
    if checkpoint.family == "clap":
        return partial(_for_clap, partial(own, **options), config.enable_fusion)
    return partial(own, return_attention_mask=False, **options)


def _for_clap(preprocessor: Any, has_fusion: bool, windows: np.ndarray) -> Any:
    inputs = preprocessor(windows, truncation="fusion" if has_fusion else "rand_trunc")
    inputs["is_longer"].fill_(False)  # it marks one window at random, as training needs
    return inputs


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers would draw a bar, list the layers that are left out, and fault AST's filters."""
    logging = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
