"""Telling the user what a source was understood to hold."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from genre_ray import progress
from genre_ray.corpus import columns
from genre_ray.wording import counted, some, tally


def say_contents(catalog: pa.Table, source: str, respellings: dict[str, str]) -> None:
    parts = [counted(len(catalog), "track")]
    if genres := columns.counts(catalog["genre"]):
        parts.append(f"{counted(len(genres), 'class')} ({tally(genres, 20)})")
        if unlabelled := catalog["genre"].null_count:
            parts.append(f"{unlabelled:,} unlabelled")
    else:
        parts.append("no genres")
    if tags := columns.counts(pc.list_flatten(catalog["tags"])):
        parts.append(f"{counted(len(tags), 'tag')} ({tally(tags, 3)})")
    progress.say(f"{source.rstrip(':')}: {', '.join(parts)}")

    split = columns.get(catalog, "split")
    if splits := columns.counts(split):
        rest = f", in none: {split.null_count:,}" if split.null_count else ""
        progress.say(f"  Split ({tally(splits, 6)}{rest})")
    others = defaultdict(list)
    for old, new in respellings.items():
        others[new].append(repr(old))
    if others:
        joins = (f"{new!r} (also {some(old)})" for new, old in others.items())
        progress.say(f"  Joined spellings: {some(joins, 6)}")
