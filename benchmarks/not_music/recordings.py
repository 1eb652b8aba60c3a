"""Recorded and synthesised sound. docs/not-music.md says what the SOUNDS folder holds."""

import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import av
import numpy as np
import soxr

from genre_ray import load_audio
from genre_ray.corpus import SAMPLE_RATE

_MOST_SECONDS = 240
_NOT_SPEECH = ("beep", "2tone", "monkeys")
_HEADERLESS = {".g722": "g722", ".gsm": "gsm", ".raw": "s16le"}

_ASTERISK, _CODEC2 = "usr/share/asterisk/sounds", "usr/share/codec2"
_SPHINX = "usr/share/pocketsphinx/test/data"

# A source is "program:voice", or a pattern of files.
FITTED_SPEECH = {
    "Allison, English": f"{_ASTERISK}/en_US_f_Allison/*.g722",
    "Allison, Spanish": f"{_ASTERISK}/es_MX_f_Allison/*.g722",
    "Carlo": f"{_ASTERISK}/it_IT_m_Carlo/*.g722",
    "Menardi": f"{_ASTERISK}/it_IT_f_Menardi/*.wav",
    "vk5qi": f"{_CODEC2}/raw/vk5qi.raw",
    "cq_ref": f"{_CODEC2}/raw/cq_ref.raw",
    "hts": f"{_CODEC2}/raw/hts.raw",
    "espeak-ng, English": "espeak-ng:en-us",
    "espeak-ng, German woman": "espeak-ng:de+f3",
    "flite kal16": "flite:kal16",
    "flite awb": "flite:awb",
    "piper ljspeech": "piper:en_US-ljspeech-medium",
}
HELD_OUT_SPEECH = {
    "recorded speech": [
        f"{_ASTERISK}/fr_CA_f_June/*.g722",
        f"{_ASTERISK}/ru_RU_f_IvrvoiceRU/*.g722",
        f"{_ASTERISK}/es/*.gsm",
        f"{_ASTERISK}/fr/*.gsm",
        f"{_CODEC2}/wav/ve9qrp.wav",
        f"{_SPHINX}/librivox/*.wav",
        "librosa/*-0000.ogg",
        "multimodalAnalysis/gender/female/*.wav",
        "multimodalAnalysis/gender/male/*.wav",
    ],
    "synthetic speech": [
        *("flite:rms", "flite:slt"),
        *("piper:en_US-john-medium", "piper:en_GB-cori-high"),
    ],
}
FITTED_NOISES = ("Sea waves", "Chainsaw", "Clock tick", "Dog bark", "Person sneeze")  # of ESC-10
HELD_OUT_FILES = {
    "recorded noise": [f"ESC-10/*{name}/*" for name in ("Rain", "Helicopter", "Fire crackling")],
    "babies and roosters": ["ESC-10/*Baby cry/*", "ESC-10/*Rooster/*"],
    "film dialogue, about 2 s": ["multimodalAnalysis/speech_music/speech/*"],
    "solo singing": [
        *(f"sms-tools/{name}.wav" for name in ("singing-female", "vignesh")),
        *(f"multimodalAnalysis/{name}.wav" for name in ("acapella", "doremi")),
    ],
    "solo instruments": [
        *(f"sms-tools/{name}.wav" for name in ("sax-phrase", "cello-phrase", "piano")),
        *(f"sms-tools/{name}.wav" for name in ("bendir", "mridangam")),
        "librosa/*solo-trumpet-06.ogg",
    ],
}


def files(sounds: Path, pattern: str):
    if not (paths := sorted(sounds.glob(pattern))):
        raise SystemExit(f"nothing in {sounds} matches {pattern}: see docs/not-music.md")
    return paths


def speech(sounds: Path, source: str):
    """One long waveform."""
    if ":" not in source:
        return _joined(files(sounds, source))
    program, voice = source.split(":")
    topic = "execmodel" if source in FITTED_SPEECH.values() else "objects"
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/speech.wav"
        options = {
            "espeak-ng": ["-v", voice, "-w", out, "--stdin"],
            "flite": ["-voice", voice, "-o", out],
            "piper": ["-m", voice, "--data-dir", sounds / "piper", "-f", out],
        }
        text = " ".join(topics[topic].split()[4:180])
        subprocess.run([program, *options[program]], input=text.encode(), check=True)
        return load_audio(out)


def _joined(paths):
    parts = []
    for path in np.random.default_rng(0).permutation(paths):
        if path.stat().st_size and not any(word in path.name for word in _NOT_SPEECH):
            parts.append(_recording(path))
        if sum(map(len, parts)) > _MOST_SECONDS * SAMPLE_RATE:
            break
    return np.concatenate(parts)


def _recording(path):
    if path.suffix not in _HEADERLESS:
        return load_audio(path)
    options = {"sample_rate": "8000"} if path.suffix == ".raw" else {}
    with av.open(path, format=_HEADERLESS[path.suffix], options=options) as file:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
        return soxr.resample(samples / np.float32(2**15), file.streams[0].rate, SAMPLE_RATE)
