"""The kinds of pretrained encoder, and what their configuration files say of their shape."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Family(NamedTuple):
    model_class: str  # in transformers
    blocks: str  # the attribute that lists its layers
    window_seconds: float | None  # None takes the one length that the model accepts
    last_layer: Callable[[int], int]  # by default, given the depth; the one before comes with it
    renames: dict[str, str] | None = None  # picks the encoder's weights out of a larger model's


WAVEFORM = "wav2vec2"

FAMILIES = {
    "whisper": Family(
        "transformers.models.whisper.modeling_whisper:WhisperEncoder",
        "layers",
        1.5,
        lambda depth: 1 + math.ceil(depth / 4),
        {r"^(model\.)?encoder\.": ""},
    ),
    WAVEFORM: Family(
        "transformers:AutoModel", "encoder.layers", 1.5, lambda depth: math.ceil(depth / 4)
    ),
    "audio-spectrogram-transformer": Family(
        "transformers:ASTModel", "layers", None, lambda depth: depth
    ),
    "clap": Family(
        "transformers:ClapAudioModel",
        "audio_encoder.layers",
        None,
        lambda depth: depth,
        {r"^audio_model\.": ""},
    ),
}

_LIKE_WAV2VEC2 = ("hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
_ALIASES = dict.fromkeys(_LIKE_WAV2VEC2, WAVEFORM) | {"clap_audio_model": "clap"}
MODEL_TYPES = [*FAMILIES, *_LIKE_WAV2VEC2]

_FILTERBANK_FRAMES_PER_SECOND = 100
_CLAP_UNITS, _CLAP_DEPTHS = 96, (2, 2, 6, 2)  # a config may leave these defaults out


def family_of(config: dict[str, Any]) -> str | None:
    """None if transformers has no code for it that we can use."""
    name = _ALIASES.get(kind := str(config.get("model_type")), kind)
    return name if name in FAMILIES else None


def units_of(family: str, config: dict[str, Any]) -> list[int]:
    """The width of each layer. Layer 0 is the input of the first block."""
    if family == "whisper":
        return [config["d_model"]] * (config["encoder_layers"] + 1)
    if family == "clap":
        audio = config.get("audio_config", config)
        first, stages = (
            audio.get("patch_embeds_hidden_size", _CLAP_UNITS),
            len(audio.get("depths", _CLAP_DEPTHS)),
        )
        return [first * 2 ** min(stage, stages - 1) for stage in range(stages + 1)]
    return [config["hidden_size"]] * (config["num_hidden_layers"] + 1)


def window_seconds_of(family: str, preprocessor: dict[str, Any]) -> float:
    if family == "clap":
        return preprocessor["max_length_s"]
    # AST's last filterbank frame needs 15 ms more than its step.
    return (
        FAMILIES[family].window_seconds
        or (preprocessor["max_length"] + 1.5) / _FILTERBANK_FRAMES_PER_SECOND
    )
