"""Reading any column as tags, and choosing which of them to learn."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from genre_ray.corpus import columns, tags
from genre_ray.corpus.listing import NO_VALUE
from genre_ray.corpus.spelling import respelled, spelling_key
from genre_ray.errors import GenreRayError
from genre_ray.wording import counted, some


class TagChoice(NamedTuple):
    families: tuple[str, ...] = ()
    top: int | None = None
    least: int | None = None

    def of_families(self, lists: pa.Array, notes: list[str]) -> pa.Array:
        """`mood` and `theme` both name the family `mood/theme`."""
        if not self.families:
            return lists
        family = {name: tags.family_and_name(name)[0] for name in counts_in(lists)}
        known = {
            spelling_key(name): own for own in family.values() for name in (*own.split("/"), own)
        }
        if unknown := [name for name in self.families if spelling_key(name) not in known]:
            raise GenreRayError(
                f"no tag is of the family {unknown[0]!r}; there are"
                f" {some(sorted(set(family.values())), 8)}"
            )
        wanted = {spelling_key(known[spelling_key(name)]) for name in self.families}
        others = [name for name, own in family.items() if spelling_key(own) not in wanted]
        return leave_out(lists, others, "of other families", notes)

    def commonest(self, lists: pa.Array, notes: list[str]) -> pa.Array:
        counts = counts_in(lists)
        ordered = sorted(counts, key=lambda name: (-counts[name], name))
        rare = [name for name in ordered if counts[name] < (self.least or 1)]
        lists = leave_out(lists, rare, f"on fewer than {self.least} tracks", notes)
        rest = ordered[: len(ordered) - len(rare)][self.top or len(ordered) :]
        return leave_out(lists, rest, f"beyond the commonest {self.top}", notes)


def tags_in(tracks: pa.Table, column: str) -> pa.Array:
    """Each track's distinct tags, in one spelling."""
    if column == "genre" and "genres" in tracks.column_names:
        column = "genres"
    if column in ("genre", "tags"):
        joined = _genres_and_tags(tracks, only_genres=column == "genre")
        lists = pa.array(map(tags.distinct, joined), pa.list_(pa.string()))
    else:
        lists = tags.split_cells(tracks[column])
        lists = without(lists, [name for name in counts_in(lists) if name.lower() in NO_VALUE])
    names = columns.mapped(lists.flatten(), lambda name: tags.tag(*tags.family_and_name(name)))
    return pa.ListArray.from_arrays(lists.offsets, respelled(names)[0])


def _genres_and_tags(tracks: pa.Table, *, only_genres: bool) -> list[list[str]]:
    """A catalogue moves several genres into the tags, but may keep a sole one apart from them."""
    genres = tracks["genre"].to_pylist()
    lists = [own or [] for own in columns.get(tracks, "tags").to_pylist()]
    rows = list(zip(genres, lists, strict=True))
    sole = [(spelling_key(genre), set(map(spelling_key, own))) for genre, own in rows if genre]
    if 2 * sum(genre in own for genre, own in sole) < len(sole):
        known = {genre for genre, _ in sole}
        if only_genres:
            others = {name for _, own in sole for name in own} - known
            lists = [
                [genre] if genre else [name for name in own if spelling_key(name) not in others]
                for genre, own in rows
            ]
        elif any(spelling_key(name) in known for genre, own in rows if not genre for name in own):
            lists = [[genre, *own] if genre else own for genre, own in rows]
    return list(map(tags.genres_among, lists)) if only_genres else lists


def counts_in(lists: columns.Column) -> Counter[str]:
    return columns.counts(pc.list_flatten(lists))


def without(lists: columns.Column, names: list[str]) -> pa.Array:
    lists = columns.whole(lists)
    is_kept = pc.invert(pc.is_in(lists.flatten(), pa.array(names, pa.string())))
    owners = lists.value_parent_indices().filter(is_kept).to_numpy()
    offsets = owners.searchsorted(range(len(lists) + 1))
    return pa.ListArray.from_arrays(offsets, lists.flatten().filter(is_kept))


def leave_out(lists: columns.Column, names: list[str], why: str, notes: list[str]) -> pa.Array:
    if names:
        notes.append(f"Left out: {counted(len(names), 'tag')} {why} ({some(names)}).")
    return without(lists, names)
