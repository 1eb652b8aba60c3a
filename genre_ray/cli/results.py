"""What each command prints of its stage's result. Heavy modules are imported only when needed."""

import json as json_module
from collections import Counter
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any

from pydantic import Field

from genre_ray import storage
from genre_ray.cli.terminal import Terminal
from genre_ray.errors import GenreRayError
from genre_ray.inference.predictions import JUDGED
from genre_ray.settings import shown
from genre_ray.wording import MEASURES, headline, listed, measured, percent

Json = Annotated[bool, Field(description="print JSON")]


def catalog(terminal: Terminal, tracks: Any, out: str) -> None:
    terminal.print(f"Wrote {len(tracks):,} tracks to {out}")


def features(terminal: Terminal, found: Any, out: str) -> None:
    counts = f"{len(found.tracks):,} tracks, {len(found.failures):,} failed"
    terminal.print(f"Feature set: {out} ({counts})")


def encoder(terminal: Terminal, saved: Any, out: str) -> None:
    for layer in saved.encoder.summary():
        terminal.say(_in_words({k: v for k, v in layer.items() if "second" not in k}))
    terminal.print(f"Encoder: {out}")


def model(terminal: Terminal, trained: Any, out: str) -> None:
    if score := trained.record["score"]:
        _scores(terminal, trained.record["training"] | score)
    terminal.print(f"Model: {out}")


def evaluation(terminal: Terminal, metrics: dict[str, Any], out: str) -> None:
    _scores(terminal, metrics)
    measure = metrics["measure"]
    terminal.table(
        ["against", MEASURES[measure], "points ahead", "95% interval"],
        (
            [
                other["method"],
                measured(measure, other[measure]),
                f"{100 * other['difference']:+.1f}",
                " to ".join(f"{100 * end:+.1f}" for end in other["difference_interval"]),
            ]
            for other in metrics["comparison"]
        ),
    )
    terminal.print(f"Report: {storage.join(out, 'report.html')}")


def run(terminal: Terminal, metrics: dict[str, Any], out: str) -> None:
    terminal.print(
        "Time: " + ", ".join(f"{stage} {s:.0f} s" for stage, s in metrics["seconds"].items())
    )
    evaluation(terminal, metrics, out)
    terminal.print(f"Next: genre-ray predict {storage.join(out, 'model')} SONG.mp3")


def demo(terminal: Terminal, metrics: dict[str, Any], out: str) -> None:
    run(terminal, metrics, storage.join(out, "run"))


def sweep(terminal: Terminal, swept: Any, out: str) -> None:
    measure = swept.measure
    rows = [row | {measure: measured(measure, row[measure])} for row in swept.rows()]
    terminal.table(
        list(rows[0]),
        ([f"{v:.4g}" if isinstance(v, float) else v for v in row.values()] for row in rows),
    )
    if layers := getattr(swept, "best_layers", None):
        terminal.print(f"Best: --hf-layers {shown(layers)}")
        config = storage.join(out, "best.toml")
        terminal.print(f"Next: genre-ray finetune AUDIO --config {config} --out MODEL")
        return
    config = storage.join(out, "best.toml")
    if not swept.beats_controls:
        terminal.print("No trial beat both controls, so none is recommended.")
        terminal.print(
            f"Next, without pre-training: genre-ray finetune --config {config} --out MODEL"
        )
        return
    terminal.print(
        "Best: " + ", ".join(f"{name} {value}" for name, value in swept.best().point.items())
    )
    terminal.print(f"Next: genre-ray pretrain --config {config} --out ENCODER")


def reproduction(terminal: Terminal, results: dict[str, Any], out: str) -> None:
    terminal.table(
        ["table", "experiment", "published", "measured", "95% interval", "guessing"],
        (
            [
                row["table"],
                row["experiment"],
                percent(row["published"]),
                percent(row["accuracy"]),
                " to ".join(map(percent, row["interval"])),
                percent(row["majority_accuracy"]),
            ]
            for row in results["rows"]
        ),
    )
    _notes(terminal, results["notes"])
    terminal.print(f"Report: {storage.join(out, 'report.html')}")


def predictions(terminal: Terminal, table: Any, out: str | None, json: Json = False) -> None:
    from genre_ray.corpus import tables

    if json:
        terminal.close()
        terminal.output.writelines(tables.json_lines(table))
    elif not out and "start" in table.column_names:
        _timelines(terminal, table.to_pylist())
    elif not out:
        answer = "tags" if "tags" in table.column_names else "label"
        rows = ([row["id"], _answer(row), _likeliest(row)] for row in table.to_pylist())
        terminal.table(["track", answer, "likeliest"], rows)
    _require_any_result(table)


def embeddings(
    terminal: Terminal,
    table: Any,
    out: Annotated[str, Field(description="the table to write: .parquet, .jsonl, .csv or .tsv")],
) -> None:
    _require_any_result(table)


def neighbours(terminal: Terminal, table: Any, out: str | None, json: Json = False) -> None:
    from genre_ray.corpus import tables

    if json:
        terminal.close()
        terminal.output.writelines(tables.json_lines(table))
    elif out:
        terminal.print(f"Wrote {len(table):,} rows to {out}")
    else:
        names = ["query", "rank", "similarity", "id", "artist", "title"]
        rows = (row | {"similarity": f"{row['similarity']:.3f}"} for row in table.to_pylist())
        terminal.table(names, ([row[name] for name in names] for row in rows))


def findings(terminal: Terminal, found: dict[str, Any], out: str) -> None:
    _notes(terminal, found["notes"])
    counts = {name: len(rows) for name, rows in found.items() if name != "notes"}
    counts["accidents"] = sum(row["above_chance"] for row in found["accidents"])
    terminal.table(["table", "found"], ([f"{name}.csv", f"{n:,}"] for name, n in counts.items()))
    terminal.print(f"Report: {storage.join(out, 'report.html')}")


def stopped(terminal: Terminal, _: None) -> None:
    terminal.say("The service has stopped.")


def facts(terminal: Terminal, found: dict[str, Any], json: Json = False) -> None:
    if json:
        print(json_module.dumps(found, ensure_ascii=False), file=terminal.output)
    elif found["kind"] == "comparison":
        _comparison(terminal, found["runs"])
    else:
        for name, value in found.items():
            for item in value if name == "layers" else [value]:
                terminal.print(f"{name.replace('_', ' '):<19}{_in_words(item)}")
    if damaged := found.get("damaged_shards"):
        raise GenreRayError(
            f"{len(damaged)} shards are missing or damaged: delete them and run `extract` again"
        )


def pruned(terminal: Terminal, found: Any) -> None:
    from rich.filesize import decimal

    terminal.print(f"Deleted {found.shards:,} unused shards, {decimal(found.bytes)}")
    if found.spared:
        terminal.print(f"Kept {found.spared:,} that a running job may need: see --grace-hours")


def head(
    terminal: Terminal,
    _: None,
    port: Annotated[
        int, Field(ge=1, le=65535, description="where the jobs API listens, on loopback")
    ] = 8265,
) -> None:
    from genre_ray.execution.cluster import LOOPBACK_SWITCH, local_head, watch_head

    with local_head(port) as address, suppress(KeyboardInterrupt):
        terminal.print("Ray is up until you press Ctrl-C. To use it from another shell:")
        terminal.print(f"export RAY_API_SERVER_ADDRESS=http://127.0.0.1:{port}")
        terminal.print(f"export RAY_ADDRESS={address} {LOOPBACK_SWITCH}=0")
        watch_head()
    terminal.say("Ray has stopped.")


def _comparison(terminal: Terminal, runs: list[dict[str, Any]]) -> None:
    names = ["path", "method", "label", "features", "pretraining", "split", "tracks"]
    terminal.table(
        [*names, "score", "95% interval"],
        (
            [
                *(run[name] or "–" for name in names),
                f"{MEASURES[run['measure']]} {measured(run['measure'], run['score'])}",
                " to ".join(measured(run["measure"], end) for end in run["interval"] or ()),
            ]
            for run in runs
        ),
    )
    if len({(run["label"], run["split"], run["tracks"]) for run in runs}) > 1:
        terminal.print("Note: these differ in their labels, split or tracks, so compare with care.")


def _timelines(terminal: Terminal, rows: list[dict[str, Any]]) -> None:
    for name, group in groupby(rows, itemgetter("id")):
        own = list(group)
        if own[0]["start"] is None:
            terminal.print(f"{name}: {_likeliest(own[0])}")
            continue
        terminal.print(f"{name}: {_answer(own[0], 'overall_', 'no label')} overall")
        terminal.table(
            ["seconds", "segment", "tags" if "tags" in own[0] else "label", "likeliest"],
            (
                [
                    f"{row['start']:.0f}–{row['end']:.0f}",
                    f"{row['segment']}: {_answer(row, 'segment_')}",
                    _answer(row),
                    _likeliest(row),
                ]
                for row in own
            ),
        )


def _scores(terminal: Terminal, metrics: dict[str, Any]) -> None:
    _notes(terminal, metrics["notes"])
    terminal.print(f"{metrics['method']}, {headline(metrics)}")


def _notes(terminal: Terminal, notes: list[str]) -> None:
    for note in notes:
        terminal.print(f"Note: {note}")


def _require_any_result(table: Any) -> None:
    """Some bad files in a batch are routine. Nothing but bad files is a failure."""
    if set(JUDGED).isdisjoint(table["outcome"].to_pylist()):
        raise GenreRayError(f"no track could be used; the first is {table['outcome'][0]}")


def _answer(row: dict[str, Any], prefix: str = "", otherwise: str = "–") -> str:
    return listed(row[prefix + ("tags" if "tags" in row else "label")] or otherwise)


def _likeliest(row: dict[str, Any]) -> str:
    cause = ": ".join(filter(None, [row["outcome"], row["detail"]]))
    if row["outcome"] not in JUDGED:
        return cause
    return _scores_of(row) if row["outcome"] == "ok" else f"{cause} ({_scores_of(row)})"


def _scores_of(row: dict[str, Any]) -> str:
    if "tags" in row:
        shares = Counter({key[2:]: row[key] for key in row if key.startswith("p_")})
        return ", ".join(f"{name} {share:.0%}" for name, share in shares.most_common(3))
    ranks = [key.removeprefix("label_") for key in row if key.startswith("label_")]
    return ", ".join(f"{row[f'label_{rank}']} {row[f'probability_{rank}']:.0%}" for rank in ranks)


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} {_in_words(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_in_words, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
