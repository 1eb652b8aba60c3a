"""One run of `extract` on its output, which only a finished result may replace."""

import posixpath
from collections import Counter

import pyarrow as pa

from genre_ray import progress, storage
from genre_ray.corpus.catalog import Row
from genre_ray.errors import GenreRayError
from genre_ray.features import feature_set, space
from genre_ray.features.feature_set import FeatureSet
from genre_ray.features.plan import Plan
from genre_ray.features.settings import Extraction
from genre_ray.features.stored import PASSING
from genre_ray.fingerprints import fingerprint
from genre_ray.storage import outputs

_FEW_TRACKS, _MANY_TRACKS = 5, 100  # between these, a tenth of a feature set counts as few
_FOLDER_SHARE = 0.02


class Update:
    """Making one checks that the run can succeed. Carry out its `plan`, then `finish` it."""

    def __init__(
        self,
        root: str,
        settings: Extraction,
        source: storage.Uri,
        catalog: pa.Table,
        *,
        overwrite: bool,
    ) -> None:
        self._root, self._overwrite = root, overwrite
        self.settings, self.source = settings, source
        outputs.claim(root, "extract")
        replaces = overwrite and feature_set.FORMAT.is_at(root)
        if replaces and dict(feature_set.settings_at(root)) != dict(settings):
            # Frames of two settings cannot share a folder, so the new ones wait in a hidden one.
            root = storage.join(root, f".next-{fingerprint(settings)}")
        is_new = not feature_set.FORMAT.is_at(root)
        feature_set.begin(root, settings)
        try:
            self.plan = Plan(root, catalog)
            self._check_losses()
            space.announce_size(root, self.plan.pending, settings)
        except GenreRayError:
            if is_new and not feature_set.shard_sizes(root):  # or it would refuse other settings
                storage.delete(feature_set.FORMAT.uri(root))
            raise

    def finish(self) -> FeatureSet:
        if self.plan.pending:
            self._check_losses()  # a disk can go, or turn out unreadable, during the run
        found = self.plan.publish()
        if found.uri != self._root and len(found.tracks):
            return feature_set.replace(self._root, found)
        return found

    def _check_losses(self) -> None:
        if self.plan.previous_index is None:
            return
        columns = ["id", "location", "outcome", "key", "source_size", "source_version"]
        before = self.plan.previous_index.select(columns).to_pylist()
        good = [row for row in before if row["outcome"] == "ok"]
        rows = self.plan.rows()
        lost = _failing(good, rows) + self._vanished(good, before, rows)
        has_tracks = any(row["outcome"] in ("ok", None) for row in rows)
        if is_large_part(lost, good) and not (self._overwrite and has_tracks):
            or_drop = ", or give --overwrite to drop those tracks" if has_tracks else ""
            raise GenreRayError(
                f"the audio of {len(lost):,} of the {len(good):,} tracks in {self._root} is away or"
                f" unusable, such as {lost[0]['location']}, so the feature set stays as it was:"
                f" bring the audio back{or_drop}"
            )

    def _vanished(self, good: list[Row], before: list[Row], rows: list[Row]) -> list[Row]:
        """Good tracks that are no longer listed, and whose files are nowhere to be found."""
        ids, locations = {row["id"] for row in rows}, {row["location"] for row in rows}
        known = {row["location"] for row in before}
        arrivals = {_file_of(row) for row in rows if row["location"] not in known}
        dropped = [
            row
            for row in good
            if row["id"] not in ids
            and row["location"] not in locations
            and _file_of(row) not in arrivals
        ]
        # A table that lists some of the same tracks is a subset by choice. A folder may not be.
        if not dropped or (len(dropped) < len(good) and _is_table(self.source)):
            return []
        present = storage.describe(row["location"] for row in dropped)
        return [row for row in dropped if row["location"] not in present]


def report_warnings(found: FeatureSet) -> None:
    """Such as that an excerpt was moved, or that a file is truncated."""
    examples: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for row in found.tracks.select(["id", "detail"]).drop_null().to_pylist():
        for warning in row["detail"].split("; "):
            kind, _, rest = warning.partition(": ")
            counts[kind] += 1
            examples.setdefault(kind, f"{row['id']}: {rest}")
    for kind, count in counts.most_common():
        progress.say(f"  {count:,} used but {kind}, such as {examples[kind]}")


def _failing(good: list[Row], rows: list[Row]) -> list[Row]:
    """Good tracks that are still listed, and fail. A new verdict on the same file is no loss."""
    failed = [row for row in rows if row["outcome"] not in ("ok", None)]
    by_id = {row["id"]: row for row in failed}
    by_location = {row["location"]: row for row in failed if row["outcome"] in PASSING}
    return [
        row
        for row in good
        if (now := by_id.get(row["id"]) or by_location.get(row["location"]))
        and (now["outcome"] in PASSING or now["key"] != row["key"])
    ]


def is_large_part(lost: list[Row], good: list[Row]) -> bool:
    few = min(max(_FEW_TRACKS, len(good) / 10), _MANY_TRACKS, len(good) / 2)
    held, gone = (
        Counter(posixpath.dirname(location) for location in {row["location"] for row in rows})
        for rows in (good, lost)
    )
    in_gone_folders = sum(count for folder, count in gone.items() if count == held[folder] > 1)
    return len(lost) > few or in_gone_folders > _FOLDER_SHARE * held.total()


def _file_of(row: Row) -> tuple[int | None, str | None]:
    return row.get("source_size"), row.get("source_version")


def _is_table(source: storage.Uri) -> bool:
    return storage.is_file(storage.absolute(source))
