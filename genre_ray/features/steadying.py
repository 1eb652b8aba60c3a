"""Frames that answer to the music, and not to its level, its silences or its bandwidth."""

from functools import cache

import numpy as np

from genre_ray.features.layout import Layout

HIGHEST_HZ = 7200  # audio at 16 kHz holds this much

_FLOOR = np.float32(1e-5)  # of the level's power; lower down lie hiss, dither and a codec's gaps
_LEVEL_HZ = (40, 3500)  # audio at 8 kHz holds these
_SILENCE_DB = 50  # under the loudest frame
_PAUSE_DB = 35  # under the upper quartile of the others
_PAUSE_REACH = 2  # frames that a pause spoils on each side
_FADE_DB = 12  # under the median, at either end
_FEWEST_FRAMES = 3
_NOISE_MODULATION = np.exp(-6, dtype=np.float32)  # about the squared order 2 of noise
_LEAST_POWER = np.float32(1e-14)


class Steadier:
    """(frames, width) of scattering -> (fewer frames, `layout.width`). Others pass unchanged.

    With S₁ and S₂ the magnitudes of the paths up to 7.2 kHz, L the median frame's level and f the
    floor, the result is ½ log(S₁²/L² + f²), and then ½ log((S₂²/L² + f²/e⁶) / (S₁²/L² + f²)): as
    if the audio were brought to one level, and faint noise added. Pauses and faded ends are left
    out.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self._paths = layout, layout.paths
        self.kept = np.arange(layout.width)  # the columns that remain
        if layout.paths:
            columns = layout.paths.columns
            self.kept = np.flatnonzero([0 < (c.center_hz or 0) < HIGHEST_HZ for c in columns])
            bands = [columns[n] for n in self.kept if columns[n].order == 1]
            place = {column.j1: number for number, column in enumerate(bands)}
            self._band = np.array([place[columns[n].j1] for n in self.kept])  # each column's
            self._hertz = np.array([column.center_hz for column in bands])
            rates = np.unique([columns[n].j2 for n in self.kept[len(bands) :]], return_inverse=True)
            later = zip(self._band[len(bands) :].tolist(), rates[1].tolist(), strict=True)
            self.layout = Layout(
                len(self.kept), layout.frame_seconds, range(len(bands)), None, tuple(later)
            )

    def __call__(self, frames: np.ndarray, *, highest_hz: float = HIGHEST_HZ) -> np.ndarray:
        """A lower `highest_hz` imitates a narrower copy of the audio."""
        if not self._paths:
            return frames
        bands, power = len(self._hertz), self._power(frames)
        levels = self._levels(power)
        is_music = _is_music(10 * np.log10(levels))
        gains = (self._hertz[self._band] < highest_hz) / np.median(levels[is_music])
        power = power[is_music] * gains.astype(np.float32)
        power[:, :bands] += _FLOOR
        power[:, bands:] += _FLOOR * _NOISE_MODULATION
        power[:, bands:] /= power[:, self._band[bands:]]
        return np.log(power, out=power) / 2

    def sounding(self, frames: np.ndarray) -> np.ndarray:
        """A mask of the frames of scattering that are kept."""
        return _is_music(10 * np.log10(self._levels(self._power(frames))))

    def _levels(self, power: np.ndarray) -> np.ndarray:
        heard = (self._hertz > _LEVEL_HZ[0]) & (self._hertz < _LEVEL_HZ[1])
        return power[:, : len(self._hertz)][:, heard].mean(1) + _LEAST_POWER

    def _power(self, frames: np.ndarray) -> np.ndarray:
        assert self._paths
        magnitudes, (_, epsilon, is_relative) = frames[:, self.kept], self._paths
        if epsilon:
            magnitudes = np.maximum(np.exp(magnitudes) - np.float32(epsilon), 0)
        if is_relative:
            bands = len(self._hertz)
            magnitudes[:, bands:] *= magnitudes[:, self._band[bands:]] + np.float32(epsilon)
        return np.square(magnitudes)


steadier_of = cache(Steadier)


def _is_music(decibels: np.ndarray) -> np.ndarray:
    """A mask of the frames that are neither in or beside a pause, nor in a fade at either end."""
    ranked = np.sort(decibels[decibels > decibels.max() - _SILENCE_DB])
    is_sound = decibels > ranked[3 * (len(ranked) - 1) // 4] - _PAUSE_DB
    nearby = np.convolve(~is_sound, np.ones(2 * _PAUSE_REACH + 1))[_PAUSE_REACH:-_PAUSE_REACH]
    is_music = nearby == 0
    loud = np.flatnonzero(decibels > np.median(decibels[is_sound]) - _FADE_DB)
    is_music[: loud[0]] = is_music[loud[-1] + 1 :] = False
    # Music that is mostly pauses is judged on all that sounds.
    return is_music if is_music.sum() >= max(_FEWEST_FRAMES, is_sound.sum() / 4) else is_sound
