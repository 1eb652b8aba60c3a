"""One training run's checkpoint and its log, kept by the team's leader."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from genre_ray import progress, storage
from genre_ray.models.team import Team

Tensors = dict[str, torch.Tensor]
Entry = dict[str, float]

_NOTES = "notes"


def pack(tensors: Tensors, notes: dict[str, Any]) -> bytes:
    import safetensors.torch  # only here, so that training itself needs just torch and numpy

    text = torch.frombuffer(bytearray(json.dumps(notes).encode()), dtype=torch.uint8)
    plain = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    return safetensors.torch.save(plain | {_NOTES: text})


def unpack(content: bytes) -> tuple[Tensors, dict[str, Any]]:
    import safetensors.torch

    tensors = safetensors.torch.load(content)
    return tensors, json.loads(tensors.pop(_NOTES).numpy().tobytes())


def under(prefix: str, tensors: dict[str, Any]) -> dict[str, Any]:
    return {name[len(prefix) :]: v for name, v in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in tensors.items()}


class Journal:
    """`checkpoint` must be named for the data and the settings, or another run would resume it."""

    def __init__(
        self,
        task: str,
        team: Team,
        *,
        checkpoint: str | None = None,
        logs: str | None = None,
        seconds: float = 60,
    ) -> None:
        self.history: list[Entry] = []
        self._task, self._team = task, team
        self._checkpoint, self._logs, self._seconds = checkpoint, logs, seconds
        self._saved_at = self._recorded_at = time.monotonic()
        self._logged = 0

    def resume(self) -> tuple[Tensors, dict[str, Any]] | None:
        if not self._checkpoint or not self._team.agree(storage.is_file(self._checkpoint)):
            return None
        tensors, notes = unpack(storage.read(self._checkpoint))
        self.history = notes.pop("history")
        self._logged = len(self.history)
        if self._team.leads:
            progress.say(f"{self._task}: resuming after step {len(self.history)}")
        return {name: tensor.to(self._team.device) for name, tensor in tensors.items()}, notes

    def record(self, entry: Entry, *, examples: int, total: int) -> None:
        now = time.monotonic()
        seconds, self._recorded_at = now - self._recorded_at, now
        self.history.append(entry | {"seconds": seconds, "examples_per_second": examples / seconds})
        self.advance(len(self.history), total)

    def advance(self, done: float, total: int) -> None:
        if self._team.leads and self._task:
            detail = f"loss {self.history[-1]['loss']:.4g}" if self.history else ""
            progress.advance(self._task, done, total, detail)

    def is_due(self) -> bool:
        elapsed = time.monotonic() - self._saved_at
        return bool(self._checkpoint and self._team.agree(elapsed >= self._seconds))

    def save(self, tensors: Tensors, notes: dict[str, Any]) -> None:
        if self._checkpoint and self._team.leads:
            storage.write(self._checkpoint, pack(tensors, notes | {"history": self.history}))
        self._write_logs()
        self._saved_at = time.monotonic()

    def finish(self) -> None:
        self._write_logs()
        self.advance(len(self.history), len(self.history))

    def _write_logs(self) -> None:
        """One more TensorBoard file each time, since an object store cannot append."""
        if not (self._logs and self._team.leads and self.history[self._logged :]):
            return
        from tensorboardX import SummaryWriter

        with tempfile.TemporaryDirectory() as folder:
            with SummaryWriter(folder) as writer:
                for step, entry in enumerate(self.history[self._logged :], self._logged + 1):
                    for name, value in entry.items():
                        writer.add_scalar(name, value, step)
            events = next(Path(folder).iterdir()).read_bytes()
        storage.write(storage.join(self._logs, f"events.out.tfevents.{self._logged:09d}"), events)
        self._logged = len(self.history)
