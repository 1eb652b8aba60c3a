"""Pretrained encoders to test with: real ones from the hub's cache, and small random ones.

`python -m tests.pretrained` downloads the real ones.
"""

import json

import pytest
import torch

from genre_ray import Extraction, GenreRayError

REAL = ("openai/whisper-tiny", "openai/whisper-base", "facebook/wav2vec2-base-960h")
KINDS = ("whisper", "wav2vec2", "ast", "clap", "fused-clap")
KINDS += ("hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")

_OWN_CODE = """
import pathlib
from transformers import HubertConfig, HubertModel

pathlib.Path({witness!r}).touch()

class OwnConfig(HubertConfig):
    model_type = "own"

class OwnModel(HubertModel):
    config_class = OwnConfig
"""


def real(name, **settings):
    try:
        extraction = Extraction(features=f"hf:{name}", **settings)
        extraction.chosen.prepare()
    except GenreRayError as error:
        if "cannot be had" not in str(error):
            raise
        pytest.skip(f"needs {name}: run `python -m tests.pretrained`")
    return extraction


def save_random(kind, folder, seed=0):
    """A whole model with three blocks, saved as its publisher would."""
    import transformers as t

    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    if kind == "whisper":
        tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
        heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
        config = t.WhisperConfig(
            d_model=32, encoder_layers=3, decoder_layers=1, vocab_size=8, **heads, **tokens
        )
        parts = t.WhisperForConditionalGeneration(config), t.WhisperFeatureExtractor()
    elif kind == "ast":
        config = t.ASTConfig(max_length=96, intermediate_size=32, **sizes)
        parts = t.ASTForAudioClassification(config), t.ASTFeatureExtractor(max_length=96)
    elif "clap" in kind:
        audio = {"patch_embeds_hidden_size": 8, "hidden_size": 64, "depths": [1] * 4}
        audio |= {"num_attention_heads": [2] * 4, "enable_fusion": kind == "fused-clap"}
        audio |= {"fusion_type": "aff_2d", "spec_size": 256, "num_mel_bins": 64}
        config = t.ClapConfig(audio_config=audio, text_config=sizes | {"vocab_size": 8})
        truncation = "fusion" if audio["enable_fusion"] else "rand_trunc"
        parts = t.ClapModel(config), t.ClapFeatureExtractor(truncation=truncation)
    else:
        config = t.AutoConfig.for_model(kind, conv_dim=[16] * 7, intermediate_size=32, **sizes)
        parts = t.AutoModelForCTC.from_config(config), t.Wav2Vec2FeatureExtractor()
    for part in parts:
        part.save_pretrained(folder)
    return folder


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def save_with_own_code(folder, witness):
    """As MERT is: like HuBERT, at 24 kHz. Importing its code makes the file `witness`."""
    save_random("hubert", folder)
    (folder / "own.py").write_text(_OWN_CODE.format(witness=str(witness)))
    code = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    edit(folder / "config.json", model_type="own", auto_map=code)
    edit(folder / "preprocessor_config.json", sampling_rate=24_000)
    return folder


if __name__ == "__main__":
    for name in REAL:
        Extraction(features=f"hf:{name}").chosen.prepare()
