"""The kinds of step. Each is one process, which may be killed at any moment and run again."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from nextslice.benchmark.results import Results

A_START = 0.001
"""The progress of a kept start, where that of a finished run is 1."""


@dataclass(frozen=True)
class Step:
    """A process that begins anew if it is stopped."""

    name: str
    arguments: Sequence[object]
    """Of Python."""
    needs: Sequence[Path] = ()

    def lacks(self) -> Path | None:
        """Return an input that is not there yet. Without its weights, a study would quietly train another network."""
        return next((path for path in self.needs if not _is_whole(path)), None)

    def progress(self) -> float:
        """Return a number that grows with the work that a later call need not do again."""
        return 0

    def owes(self, other: "Step") -> bool:
        """Return whether another step needs what this one makes, and that is not there, as on a new host."""
        return False

    @contextmanager
    def running(self) -> Iterator[None]:
        yield


@dataclass(frozen=True, kw_only=True)
class Making(Step):
    """A process that writes other steps' input."""

    product: Path

    def owes(self, other: Step) -> bool:
        return not self.product.exists() and any(path.is_relative_to(self.product) for path in other.needs)


@dataclass(frozen=True, kw_only=True)
class Benchmark(Step):
    """`nextslice benchmark --replay`, which keeps finished runs. Its trained starts are large, and lie elsewhere."""

    out: Path
    starts: Path

    def progress(self) -> float:
        if not (self.out / "study.json").exists():
            return 0
        results = Results(self.out)
        starts = len(list(self.starts.glob("seed-*.json")))
        return len(results.finished_runs()) + len(results.table("ceiling")) + A_START * starts

    @contextmanager
    def running(self) -> Iterator[None]:
        for folder in (self.out, self.starts):
            folder.mkdir(parents=True, exist_ok=True)
        link = self.out / "starts"
        link.unlink(missing_ok=True)
        link.symlink_to(self.starts)
        try:
            yield
        finally:
            link.unlink()
            shutil.rmtree(self.out / ".nextslice-work", ignore_errors=True)


@dataclass(frozen=True, kw_only=True)
class Training(Step):
    """A process that keeps a checkpoint, and notes in a file how many seconds of training that holds."""

    clock: Path

    def progress(self) -> float:
        return float(self.clock.read_text()) if self.clock.exists() else 0


@dataclass(frozen=True)
class Group:
    """Steps that begin in their order, so many at once. The next group waits for all of them."""

    steps: Sequence[Step]
    at_once: int = 1


def _is_whole(path: Path) -> bool:
    if path.suffix != ".safetensors":
        return path.exists()
    try:
        with safe_open(path, framework="numpy"):
            return True
    except (OSError, SafetensorError):
        return False
