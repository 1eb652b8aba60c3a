"""What a file is, by its name."""

import posixpath

import pyarrow as pa
import pyarrow.compute as pc

from genre_ray.corpus import columns

AUDIO = frozenset(
    """.mp3 .mp2 .mpa .mpga .wav .wave .w64 .rf64 .flac .ogg .oga .opus .spx .m4a .m4b .m4p .m4r
    .aac .alac .aif .aiff .aifc .au .snd .caf .wma .asf .wv .ape .mpc .tta .tak .shn .dsf .dff
    .ac3 .eac3 .dts .amr .mka .weba .ra .sph .voc
    .mp4 .m4v .mov .mkv .webm .avi .flv .wmv .mpg .mpeg .ogv .3gp""".split()  # noqa: SIM905
)
# What is in neither set is tried, so audio with an odd extension, or none, is not lost.
NOT_AUDIO = frozenset(
    """.jpg .jpeg .png .gif .bmp .webp .tif .tiff .svg .ico .heic .psd
    .m3u .m3u8 .pls .xspf .wpl .asx .cue .lrc .mid .midi .asd .reapeaks .pkf .sfk .itl .itc .nml
    .txt .md .nfo .log .pdf .doc .docx .odt .ppt .pptx .rtf .html .htm .url .lnk .ini .cfg
    .mf .md5 .sfv .ffp .accurip .torrent .part .tmp .crdownload .lock
    .csv .tsv .json .jsonl .ndjson .xml .yaml .yml .toml .xls .xlsx .xlsm .ods .numbers .arff
    .db .sqlite .parquet .arrow .npy .npz .mat .h5 .hdf5 .pkl .pickle .pt .pth .ckpt .safetensors
    .py .pyc .ipynb .sh .exe .dll .so .zip .gz .tgz .bz2 .xz .zst .tar .rar .7z .iso .dmg
    """.split()  # noqa: SIM905
)

_AUDIO_NAME = "(?i)\\.(" + "|".join(sorted(ending[1:] for ending in AUDIO)) + ")$"


def ending(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def names_audio(paths: columns.Column) -> pa.Array:
    return columns.whole(pc.match_substring_regex(paths, _AUDIO_NAME))


def mostly_audio(paths: columns.Column) -> bool:
    """Whether at least half of a sample of the paths end as audio files do."""
    sample = columns.spread(paths, 200)
    return 2 * names_audio(sample).true_count >= len(sample) > 0


def is_text(start: bytes) -> bool:
    """Whether a file's first bytes are lines of text. Every audio format has control bytes."""
    return b"\n" in start and all(byte >= 32 or byte in b"\t\n\r\f\x1b" for byte in start)
