"""How well the files' sample rate, codec, bit rate and length predict the label, unheard."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from genre_ray.classifiers.intervals import paired_difference
from genre_ray.evaluation.splits import Fold, Labelled
from genre_ray.wording import measured

_NAMES = {
    "sample_rate": "sample rate",
    "codec": "codec",
    "bit_rate": "bit rate",
    "seconds": "length",
}
_LOSSLESS = [
    "alac",
    "ape",
    "flac",
    "mlp",
    "shorten",
    "tak",
    "truehd",
    "tta",
    "wavpack",
    "wmalossless",
]
_STEPS_PER_OCTAVE = 4  # of length and bit rate, so that 30.00 s and 30.01 s are alike
_PRIOR_TRACKS = 2
_LEAST_GAIN = 0.02  # of the way from guessing to a perfect score


def accidents(data: Labelled, folds: Sequence[Fold]) -> tuple[dict[str, Any] | None, list[str]]:
    """The record for metrics.json, and a note if any of it is clearly above chance.

    The record has the task's merit for "guessing", for each property and for all "together",
    and lists those that are "above_chance". Tracks whose properties are unknown take no part.
    """
    is_known = data.tracks["file_properties"].is_valid().to_numpy()
    splits = [(fold.rest[is_known[fold.rest]], fold.test[is_known[fold.test]]) for fold in folds]
    splits = [(rest, test) for rest, test in splits if len(rest) and len(test)]
    if not splits:
        return None, []
    tested = np.concatenate([test for _, test in splits])
    members = data.task.membership(data.targets)
    truth, targets, groups = members[tested], data.targets[tested], data.groups[tested]
    counted = sparse.csr_array(members, dtype=np.float32)

    def predicted(kinds: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([_shares(kinds, counted, *split) for split in splits])

    def errors(shares: np.ndarray) -> np.ndarray:
        return np.square(shares - truth).sum(1)

    guessing = data.task.merit(np.tile(truth.mean(0), (len(truth), 1)), targets)
    guessing_errors = errors(predicted([np.zeros(len(members), int)]))
    varied = {name: kind for name, kind in _kinds(data.tracks).items() if np.ptp(kind[is_known])}
    models = {name: [kind] for name, kind in varied.items()}
    if varied:
        models["together"] = list(varied.values())
    merits, clear = dict.fromkeys([*_NAMES, "together"], guessing), []
    for name, kinds in models.items():
        shares = predicted(kinds)
        merits[name] = data.task.merit(shares, targets)
        # Merit need not be a mean over tracks, so chance is ruled out on the squared error.
        least, _ = paired_difference(guessing_errors, errors(shares), groups)["difference_interval"]
        if least > 0 and merits[name] - guessing > _LEAST_GAIN * (1 - guessing):
            clear.append(name)
    record = {"tracks": len(tested), "guessing": guessing, **merits, "above_chance": clear}
    return record, [_note(record, data.task.measure)] if clear else []


def _note(record: dict[str, Any], measure: str) -> str:
    worded = partial(measured, measure)
    alone = sorted(_NAMES.keys() & record["above_chance"], key=lambda name: (-record[name], name))
    scores = [f"{_NAMES[name]} alone scores {worded(record[name])}" for name in alone]
    if record["together"] > max((record[name] + 0.01 for name in alone), default=0):
        scores.append(
            f"sample rate, codec, bit rate and length together score {worded(record['together'])}"
        )
    return (
        f"The classes' files differ in more than their music: {', '.join(scores)}, where guessing"
        f" gets {worded(record['guessing'])}. A model that hears such a difference can score"
        " higher here than on other files."
    )


def _shares(
    kinds: list[np.ndarray], members: sparse.csr_array, rest: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """(test, classes): each class's share of the training tracks that match in all `kinds`.

    That is (members + k · prior) / (matches + k). The prior of one property is the share among
    all tracks, and that of several is the mean of their separate answers.
    """
    if len(kinds) == 1:
        cell, prior = kinds[0], members[rest].mean(0)
    else:
        cell = _numbered(np.ravel_multi_index(kinds, [kind.max() + 1 for kind in kinds]))
        prior = sum(_shares([kind], members, rest, test) for kind in kinds) / len(kinds)
    ones = np.ones(len(rest), np.float32)
    in_cell = sparse.csr_array((ones, (cell[rest], rest)), (cell.max() + 1, len(cell)))
    counts, matches = (in_cell @ members)[cell[test]].toarray(), in_cell.sum(1)[cell[test], None]
    return (counts + _PRIOR_TRACKS * prior) / (matches + _PRIOR_TRACKS)


def _kinds(tracks: pa.Table) -> dict[str, np.ndarray]:
    """For each property, (tracks,) numbers from 0 that tracks alike in it share."""
    properties = tracks["file_properties"].combine_chunks()
    rate, bits, seconds = (
        properties.field(name).fill_null(1).to_numpy().clip(min=0.01)
        for name in ("sample_rate", "bit_rate", "seconds")
    )
    seconds = np.fmin(seconds, tracks["duration"].to_numpy())  # a track can be part of a file
    encoded = properties.field("codec").fill_null("").dictionary_encode()
    codec = encoded.indices.to_numpy()
    chosen_bits = np.ones(len(bits))
    for number, name in enumerate(encoded.dictionary.to_pylist()):
        if name not in _LOSSLESS:
            own = bits[codec == number]
            chosen_bits[codec == number] = np.where(_is_chosen(own), own, 1)
    bit_steps, length_steps = np.round(_STEPS_PER_OCTAVE * np.log2([chosen_bits, seconds]))
    return dict(zip(_NAMES, map(_numbered, (rate, codec, bit_steps, length_steps)), strict=True))


def _is_chosen(bit_rates: np.ndarray) -> np.ndarray:
    """Whether each was an encoder's setting. A variable rate, like a lossless one, is the music's.

    Settings pile up on one value. Of variable rates within 6% of one, a sixth lie within 1%.
    """
    ordered = np.sort(bit_rates)
    near, around = (
        ordered.searchsorted(bit_rates * ratio) - ordered.searchsorted(bit_rates / ratio)
        for ratio in (1.01, 1.06)
    )
    return (near >= 4) & (near > 2 / 3 * around)


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
