"""One run of `train`: where it reports, the epochs that it has finished, and what it needs to resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from grader.files import drafting
from grader.text import digest
from grader.training.options import StageProgress

HISTORY = "history.json"
"""A checkpoint's list of the `Epoch`s that tuned its network."""


class Epoch(Struct, frozen=True):
    """One pass over the training answers. `loss` is the mean over its batches."""

    stage: str
    epoch: int
    loss: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None

    def describe(self, epochs: int) -> str:
        line = f"{self.stage}, epoch {self.epoch} of {epochs}: loss {self.loss:.4f}"
        if self.validation_loss is not None:
            line += f", validation loss {self.validation_loss:.4f}"
        if self.validation_accuracy is not None:
            line += f", validation accuracy {self.validation_accuracy:.1%}"
        return line


@dataclass(frozen=True)
class Snapshots:
    """A hidden folder with a file for each stage of an unfinished run. It holds weights, and no answers."""

    folder: Path
    inputs: str
    """A hash of the run's grades and settings. A snapshot of other inputs is never resumed."""

    @classmethod
    def beside(cls, output: Path, inputs: str) -> "Snapshots":
        target = output.resolve()
        return cls(target.with_name(f".{target.name}.resume"), inputs)

    def path(self, stage: str) -> Path:
        return self.folder / f"{self.inputs}-{digest(stage)}.safetensors"

    def of_other_inputs(self) -> list[Path]:
        return [path for path in self.folder.glob("*.safetensors") if not path.name.startswith(self.inputs)]

    @contextmanager
    def saving(self, path: Path) -> Iterator[Path]:
        """Another run's snapshots last until now, so that a mistyped command can be stopped in time."""
        self.folder.mkdir(0o700, exist_ok=True)
        with drafting(path) as draft:
            yield draft
        for stale in self.of_other_inputs():
            stale.unlink()

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True)
class Run:
    """Without `snapshots`, it cannot be resumed."""

    progress: StageProgress = lambda stage, share: None
    snapshots: Snapshots | None = None
    history: list[Epoch] = field(default_factory=list)

    def record(self, epoch: Epoch, epochs: int) -> None:
        self.history.append(epoch)
        self.progress(epoch.describe(epochs), 1)
