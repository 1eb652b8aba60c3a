"""What the training commands print when they finish."""

from typing import Any

from genre_ray import storage
from genre_ray.cli.terminal import Terminal
from genre_ray.evaluation.report import headline, percent
from genre_ray.stages.sweeping import Sweep


def show_evaluation(terminal: Terminal, metrics: dict[str, Any], out: str) -> None:
    _show_notes(terminal, metrics["notes"])
    terminal.print(f"{metrics['method']}: {headline(metrics)}")
    terminal.table(
        ["against", "accuracy", "points ahead", "95% interval"],
        (
            [
                other["method"],
                percent(other["accuracy"]),
                f"{100 * other['difference']:+.1f}",
                " to ".join(f"{100 * end:+.1f}" for end in other["difference_interval"]),
            ]
            for other in metrics["comparison"]
        ),
    )
    terminal.print(f"Report: {storage.join(out, 'report.html')}")


def show_run(terminal: Terminal, metrics: dict[str, Any], out: str) -> None:
    terminal.print(
        "Time: " + ", ".join(f"{stage} {s:.0f} s" for stage, s in metrics["seconds"].items())
    )
    show_evaluation(terminal, metrics, out)
    terminal.print(f"Next: genre-ray predict {storage.join(out, 'model')} SONG.mp3")


def show_sweep(terminal: Terminal, sweep: Sweep, out: str) -> None:
    rows = [row | {"accuracy": percent(row["accuracy"])} for row in sweep.rows()]
    terminal.table(
        list(rows[0]),
        ([f"{v:.4g}" if isinstance(v, float) else v for v in row.values()] for row in rows),
    )
    terminal.print(
        "Best: " + ", ".join(f"{name} {value}" for name, value in sweep.best().point.items())
    )
    terminal.print(
        f"Next: genre-ray pretrain --config {storage.join(out, 'best.toml')} --out ENCODER"
    )


def show_reproduction(terminal: Terminal, results: dict[str, Any], out: str) -> None:
    terminal.table(
        ["table", "experiment", "published", "measured", "95% interval"],
        (
            [
                row["table"],
                row["experiment"],
                percent(row["published"]),
                percent(row["accuracy"]),
                " to ".join(map(percent, row["interval"])),
            ]
            for row in results["rows"]
        ),
    )
    _show_notes(terminal, results["notes"])
    terminal.print(f"Report: {storage.join(out, 'report.html')}")


def _show_notes(terminal: Terminal, notes: list[str]) -> None:
    for note in notes:
        terminal.print(f"Note: {note}")
