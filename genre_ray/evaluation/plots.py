"""Pictures, as PNG bytes. They use no pyplot, and so no global state and no display."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, ScalarFormatter

from genre_ray import storage
from genre_ray.corpus import SAMPLE_RATE
from genre_ray.errors import GenreRayError
from genre_ray.features.scattering.transform import Scattering
from genre_ray.storage.outputs import OutputFile
from genre_ray.wording import MEASURES

History = Sequence[Mapping[str, float]]


def picture_at(uri: str, job: str, overwrite: bool) -> OutputFile:
    if not uri.lower().endswith(".png"):
        raise GenreRayError(f"{uri} must end in .png")
    return OutputFile(storage.absolute(uri), job, overwrite)


def learning_curves(histories: Sequence[History]) -> bytes:
    figure, axes = _canvas("epoch", "cross-entropy")
    for key, name, colour in (("loss", "training", "C0"), ("validation_loss", "validation", "C1")):
        for number, history in enumerate(h for h in histories if h and key in h[0]):
            _curve(axes, history, key, color=colour, alpha=0.6, label=None if number else name)
    axes.legend()
    return png(figure)


def validation_costs(histories: Mapping[str, History], top: float) -> bytes:
    figure, axes = _canvas("epoch", "validation cost")
    for name, history in histories.items():
        _curve(axes, history, "validation_loss", label=name)
    axes.set_ylim(0, 1.05 * top)
    axes.legend()
    return png(figure)


def sweep(
    trials: Sequence[Mapping[str, Any]], controls: Mapping[str, float], measure: str
) -> bytes:
    """Scores against one setting, a line a topology. Where others vary, the best is shown."""
    swept = next(
        (name for name in ("beta", "temperature", "transpose") if name in trials[0]), "layers"
    )
    figure, axes = _canvas("β" if swept == "beta" else swept, f"probe {MEASURES[measure]} (%)")
    finished = [trial for trial in trials if trial["status"] == "finished"]
    for number, layers in enumerate(dict.fromkeys(trial["layers"] for trial in trials)):
        own = sorted((t[swept], 100 * t[measure]) for t in finished if t["layers"] == layers)
        axes.plot(list(dict(own)), list(dict(own).values()), f"C{number % 10}o-", label=layers)
        for trial in trials:
            if trial["layers"] == layers and trial["status"] == "stopped early":
                axes.plot(trial[swept], 100 * trial[measure], f"C{number % 10}x")
    for (name, score), style in zip(controls.items(), ("--", ":"), strict=False):
        axes.axhline(100 * score, color="grey", linestyle=style, label=name)
    if swept == "beta" and min(trial["beta"] for trial in trials) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(title="× stopped early" if len(finished) < len(trials) else None)
    return png(figure)


def layer_sweep(trials: Sequence[Mapping[str, Any]], measure: str) -> bytes:
    figure, axes = _canvas("layers of the pretrained encoder", f"{MEASURES[measure]} (%)")
    axes.plot([t["hf_layers"] for t in trials], [100 * t[measure] for t in trials], "o")
    return png(figure)


def scattering(waveform: np.ndarray) -> bytes:
    """Order 1 by frequency, and order 2 by modulation rate, averaged over frequency."""
    transform = Scattering()
    frames = transform(waveform)
    seconds = np.arange(len(frames)) * transform.hop / SAMPLE_RATE
    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    keys = [
        np.array([(c.center_hz or 0) * (c.order == 1) for c in transform.columns]),
        np.array([c.modulation_hz or 0 for c in transform.columns]),
    ]
    titles = [("Order 1", "frequency (Hz)"), ("Order 2, mean over frequency", "modulation (Hz)")]
    for axes, key, (title, unit), lowest in zip(panels, keys, titles, (20, 1), strict=True):
        hertz = np.unique(key[key > lowest])
        image = np.stack([frames[:, key == value].mean(1) for value in hertz])
        mesh = axes.pcolormesh(seconds, hertz, image, cmap="magma", vmin=np.percentile(image, 2))
        figure.colorbar(mesh, label="log magnitude")
        axes.set(title=title, ylabel=unit, yscale="log", ylim=(hertz[0], hertz[-1]))
        axes.yaxis.set_major_formatter(ScalarFormatter())
    panels[1].set_xlabel("seconds")
    return png(figure)


def _curve(axes: Axes, history: History, key: str, **style: Any) -> None:
    axes.plot(range(1, len(history) + 1), [entry[key] for entry in history], **style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _canvas(x_label: str, y_label: str, width: float = 6.5) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def png(figure: Figure) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
        figure.savefig(content, format="png", dpi=110)
    return content.getvalue()
