"""`--features hf:NAME`."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import soxr
from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from genre_ray.features.extractor import Extractor
from genre_ray.features.layout import Layout
from genre_ray.features.pretrained.checkpoint import Checkpoint, source_of
from genre_ray.features.pretrained.families import FAMILIES
from genre_ray.features.pretrained.windows import window_at, window_starts, without_pauses
from genre_ray.features.scattering.extractor import ScatteringExtractor
from genre_ray.settings import CommaSeparated, Precision

_MOST_VALUES = 2 * 81 * 747  # in 30 s: twice scattering's
_SHARE_BESIDE_SCATTERING = 0.45
_SCATTERING = ScatteringExtractor()
_BATCH_SECONDS = {"cpu": 30, "gpu": 720}  # of audio; more would leave a CPU's cache
_DECODING_COST = 0.002
_COST_PER_SQUARED_UNIT = 6e-9  # of a block

HiddenLayers = Annotated[
    tuple[NonNegativeInt, ...],
    CommaSeparated,
    AfterValidator(lambda layers: tuple(sorted(set(layers)))),
]

_trusted: set[tuple[str, str]] = set()  # sources and revisions; never stored


class PretrainedExtractor(Extractor):
    """A frame is each chosen layer's mean and then its deviation, over a window or a few.

    `with_scattering`, the frames of scattering that lie in that time follow.
    """

    uses_gpu: ClassVar = True
    default_method: ClassVar = "kernel-ridge"

    hf_layers: HiddenLayers = Field(
        default=(), description="layers of a pretrained encoder (default: by its kind and depth)"
    )
    hf_revision: str = Field(description="its branch, tag or commit on the hub (default: main)")
    hf_precision: Precision = "auto"
    with_scattering: bool = Field(
        default=False, description="keep scattering beside it, for a better classifier"
    )
    checkpoint: Checkpoint = Field(repr=False)

    @classmethod
    def canonical(cls, argument: str) -> str:
        return source_of(argument)

    @classmethod
    def named(cls, argument: str, **given: Any) -> Self:
        if "checkpoint" not in given:
            checkpoint, revision = Checkpoint.look_up(argument, given.get("hf_revision"))
            depth = len(checkpoint.units) - 1
            last = min(depth, FAMILIES[checkpoint.family].last_layer(depth))
            usual = {"hf_layers": (last - 1, last)}
            given = usual | given | {"checkpoint": checkpoint, "hf_revision": revision}
        found = cls(**given)
        if found.checkpoint.source != argument:
            raise ValueError(f"the settings of hf:{argument} describe another model")
        return found

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        depth = len(self.checkpoint.units) - 1
        if not self.hf_layers or self.hf_layers[-1] > depth:
            raise ValueError(
                f"--hf-layers is {','.join(map(str, self.hf_layers)) or 'empty'}, and"
                f" hf:{self.checkpoint.source} has layers 0 to {depth}"
            )
        return self

    @property
    def sample_rate(self) -> int:  # type: ignore[override]
        return self.checkpoint.sample_rate

    @property
    def cost(self) -> float:  # type: ignore[override]
        blocks = self.checkpoint.units[: self.hf_layers[-1] + 1]
        return _DECODING_COST + _COST_PER_SQUARED_UNIT * sum(units**2 for units in blocks)

    @property
    def layout(self) -> Layout:
        layout = Layout(self._width, self._frame_seconds, learned=self._width)
        if not self.with_scattering:
            return layout
        folded = _SCATTERING.layout
        return layout._replace(width=self._width + self._fold * folded.width, folded=folded)

    def columns(self, layers: Iterable[int]) -> np.ndarray:
        """Where some of `hf_layers` lie in a frame."""
        return np.flatnonzero(np.isin(np.repeat(self.hf_layers, 2 * self._units), list(layers)))

    def levels(self, frames: np.ndarray) -> np.ndarray:
        if self.with_scattering:
            return _SCATTERING.levels(self.layout.parts(frames)[1])
        return super().levels(frames)

    def prepare(self, *, trust_remote_code: bool = False) -> None:
        self.checkpoint.fetch(self.hf_revision, is_trusted=trust_remote_code)
        if trust_remote_code:
            _trusted.add((self.checkpoint.source, self.hf_revision))

    def transform(self, waveform: np.ndarray, device: str = "cpu") -> np.ndarray:
        return next(self.transform_each([waveform], device))

    def transform_each(self, waveforms: Iterable[np.ndarray], device: str) -> Iterator[np.ndarray]:
        if not self.with_scattering:
            return self._encoded(waveforms, device)
        waveforms, ahead = itertools.tee(waveforms)
        return (
            np.hstack([frames, self._scattered(waveform, len(frames), device)])
            for frames, waveform in zip(self._encoded(ahead, device), waveforms, strict=True)
        )

    def _scattered(self, waveform: np.ndarray, count: int, device: str) -> np.ndarray:
        """(count, columns): for each frame, the frames of scattering that are nearest in time."""
        resampled = soxr.resample(waveform, self.sample_rate, _SCATTERING.sample_rate)
        frames = _SCATTERING.transform(resampled, device)
        firsts = np.arange(count) * self._frame_seconds / _SCATTERING.layout.frame_seconds
        rows = firsts.round().astype(int)[:, None] + np.arange(self._fold)
        mirrored = np.pad(np.arange(len(frames)), (0, 2 * self._fold), "reflect")
        return frames[mirrored[rows]].reshape(count, -1)

    def _encoded(self, waveforms: Iterable[np.ndarray], device: str) -> Iterator[np.ndarray]:
        """Batches are of one size, whether they span many tracks or a small part of one."""
        length, counts, done = self.checkpoint.window, deque[int](), list[np.ndarray]()
        seconds = _BATCH_SECONDS["cpu" if device == "cpu" else "gpu"]
        size = math.ceil(seconds / self.checkpoint.window_seconds)

        def each_window() -> Iterator[np.ndarray]:
            for waveform in waveforms:
                starts = window_starts(len(waveform), length)
                counts.append(len(starts))
                music = without_pauses(waveform, self.sample_rate)
                yield from (window_at(music, start, length) for start in starts)

        for batch in itertools.batched(each_window(), size, strict=False):
            done.extend(_network(self, device)(np.stack(batch)))
            while counts and len(done) >= counts[0]:
                yield self._frames(np.stack(done[: counts[0]]))
                del done[: counts.popleft()]

    @property
    def _units(self) -> np.ndarray:
        return np.take(self.checkpoint.units, self.hf_layers)

    @property
    def _width(self) -> int:
        return 2 * int(self._units.sum())

    @property
    def _windows_per_frame(self) -> int:
        windows = math.ceil(30 / self.checkpoint.window_seconds)
        room = _MOST_VALUES * (_SHARE_BESIDE_SCATTERING if self.with_scattering else 1)
        return math.ceil(windows / max(1, room // self._width))

    @property
    def _frame_seconds(self) -> float:
        return self._windows_per_frame * self.checkpoint.window_seconds

    @property
    def _fold(self) -> int:
        """How many frames of scattering lie in one of these."""
        return round(self._frame_seconds / _SCATTERING.layout.frame_seconds)

    def _frames(self, moments: np.ndarray) -> np.ndarray:
        """Those of single windows, joined into the means and deviations of several."""
        if (size := self._windows_per_frame) == 1:
            return moments
        starts = window_starts(len(moments), size)
        groups = moments[starts[:, None] + np.arange(min(size, len(moments)))]
        parts = np.split(groups, np.cumsum(self._units.repeat(2))[:-1], axis=2)
        joined = []
        for means, deviations in zip(parts[::2], parts[1::2], strict=True):
            joined += [means.mean(1), np.sqrt(np.square(deviations).mean(1) + means.var(1))]
        return np.hstack(joined)


@lru_cache(maxsize=2)
def _network(settings: PretrainedExtractor, device: str) -> Callable[[np.ndarray], np.ndarray]:
    checkpoint, revision = settings.checkpoint, settings.hf_revision
    folder = checkpoint.fetch(revision, is_trusted=(checkpoint.source, revision) in _trusted)
    from genre_ray.features.pretrained.network import Network  # takes seconds to import

    return Network(
        checkpoint, folder, settings.hf_layers, precision=settings.hf_precision, device=device
    )
