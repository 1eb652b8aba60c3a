"""One training run's history, checkpoint and TensorBoard log. The leader writes them."""

import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from genre_ray import progress, storage
from genre_ray.storage import weights
from genre_ray.storage.manifests import Format
from genre_ray.storage.weights import Tensors
from genre_ray.training.workers import Workers

Entry = dict[str, float]

_FORMAT = Format("checkpoint", 1)


@dataclass
class Checkpointer:
    workers: Workers = field(default_factory=Workers)
    title: str = ""  # of the progress bar, if one is wanted
    folder: str | None = None  # named for the data and settings, or another run would resume it
    logs: str | None = None
    seconds: float = 60  # between checkpoints

    def __post_init__(self) -> None:
        self.history: list[Entry] = []
        self._saved_at = self._recorded_at = time.monotonic()
        self._logged = 0

    def resume(self) -> tuple[dict[str, Any], Tensors] | None:
        if not self.folder or not self.workers.agree(_FORMAT.is_at(self.folder)):
            return None
        saved, tensors = weights.load(_FORMAT, self.folder)
        self.history = saved["history"]
        self._logged = len(self.history)
        if self.workers.is_leader:
            progress.say(f"{self.title}: resuming after step {len(self.history)}")
        return saved["state"], {name: t.to(self.workers.device) for name, t in tensors.items()}

    def record(self, entry: Entry, *, examples: int, total: int) -> None:
        now = time.monotonic()
        seconds, self._recorded_at = now - self._recorded_at, now
        self.history.append(entry | {"seconds": seconds, "examples_per_second": examples / seconds})
        self.advance(len(self.history), total)

    def advance(self, done: float, total: int) -> None:
        if self.workers.is_leader:
            detail = f"loss {self.history[-1]['loss']:.4g}" if self.history else ""
            progress.advance(self.title, done, total, detail)

    def is_due(self) -> bool:
        elapsed = time.monotonic() - self._saved_at
        return bool(self.folder and self.workers.agree(elapsed >= self.seconds))

    def save(self, state: dict[str, Any], tensors: Tensors) -> None:
        if self.folder and self.workers.is_leader:
            weights.save(_FORMAT, self.folder, {"state": state, "history": self.history}, tensors)
        self._write_logs()
        self._saved_at = time.monotonic()

    def finish(self) -> None:
        self._write_logs()
        self.advance(len(self.history), len(self.history))

    def discard(self) -> None:
        """Once the run's result is stored. What a killed worker left half written goes too."""
        if self.folder and self.workers.is_leader:
            weights.delete(_FORMAT, self.folder)
            with suppress(OSError):
                storage.delete_folder(self.folder)

    def _write_logs(self) -> None:
        """One more TensorBoard file each time, since an object store cannot append."""
        if not (self.logs and self.workers.is_leader and self.history[self._logged :]):
            return
        from tensorboardX import SummaryWriter

        with tempfile.TemporaryDirectory() as folder:
            with SummaryWriter(folder) as writer:
                for step, entry in enumerate(self.history[self._logged :], self._logged + 1):
                    for name, value in entry.items():
                        writer.add_scalar(name, value, step)
            events = next(Path(folder).iterdir()).read_bytes()
        storage.write(storage.join(self.logs, f"events.out.tfevents.{self._logged:09d}"), events)
        self._logged = len(self.history)
