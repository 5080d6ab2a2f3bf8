"""One server for one job of a benchmark, with its annotator and examiner."""

import csv
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out
from nextslice.benchmark.client import Client, Sample, ServerError
from nextslice.benchmark.design import Fold
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.protocol import Protocol
from nextslice.images.masks import name_key

MAX_KEPT_CACHE_BYTES = 2**26


@dataclass(frozen=True)
class Assignment:
    """All that a job needs, wherever it runs. Only the images and masks are read from disk."""

    protocol: Protocol
    classes: tuple[str, ...]
    fold: Fold
    seed: int
    start_slices: int
    frame_classes: dict[str, str] = field(default_factory=dict)

    @property
    def targets(self) -> set[str]:
        """The frames that show DEAL's target."""
        return {name for name, shown in self.frame_classes.items() if shown == name_key(self.classes[0])}


@dataclass(frozen=True)
class Slot:
    """Where a job runs, and how it reports."""

    device: str | None = None
    scratch: Path | None = None
    on_server: Callable[[LocalServer], None] = field(default=lambda server: None)
    on_round: Callable[[], None] = field(default=lambda: None)


@dataclass(frozen=True)
class Session:
    client: Client
    annotator: SimulatedAnnotator
    evaluator: Evaluator
    folder: Path
    start_up_seconds: float

    def answer_batch(self, strategy: str, count: int) -> list[Sample]:
        """Every pick must be the strategy's own, from the newest round."""
        status, samples = self.client.wait(), []
        expected = (status.strategy if strategy == "default" else strategy, status.round)
        for _ in range(count):
            sample = self.client.next_sample(strategy)
            if sample is None or (sample.strategy_used, sample.round) != expected:
                raise ServerError(f"A pick was not made by {strategy} in round {status.round}: {sample}")
            self.annotator.answer(sample)
            samples.append(sample)
        return samples

    def train(self, *, score: bool, steps: int | None = None) -> dict[str, float]:
        """Run a round and wait for it. Returns the worker's own timings."""
        task = self.client.call(
            "POST", "/train/segmentation?run_sync=true", json={"score": score, "steps": steps}
        ).json()
        if task["status"] != "DONE":
            raise ServerError(f"A round did not finish: {task['details'][-1]}")
        return dict(task["timings"])


@contextmanager
def session(
    assignment: Assignment,
    slot: Slot,
    conf: dict[str, object],
    *,
    state: bytes | None = None,
    keep_state: Callable[[bytes], None] | None = None,
) -> Iterator[Session]:
    """The server's folder holds the pool's images alone. `state` is another session's, to go on from."""
    started, protocol, fold = time.perf_counter(), assignment.protocol, assignment.fold
    with tempfile.TemporaryDirectory(prefix="nextslice-run-", dir=slot.scratch) as name:
        folder = Path(name)
        if state:
            ZipFile(BytesIO(state)).extractall(folder / "state")
        # One thread unless told otherwise, so that results do not depend on how many jobs share the machine.
        settings: dict[str, object] = {
            "threads": 1,
            "draw_map": False,
            **protocol.conf,
            **({"device": slot.device} if slot.device else {}),
        }
        settings |= {"labels": ",".join(assignment.classes), "state_dir": folder / "state", "seed": assignment.seed}
        settings |= {"recipe": protocol.recipe, "auto_train": False, "predict_ahead": False, "validation": False}
        if assignment.frame_classes:
            settings["classes"] = table = folder / "classes.csv"
            with table.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows((case.name, assignment.frame_classes[case.name]) for case in fold.pool)
        settings = {key: value for key, value in (settings | conf).items() if value is not None}

        server = LocalServer(
            lay_out(fold.pool, folder / "pool"), settings, log=folder / "log", on_launch=slot.on_server
        )
        with server:
            server.client.await_worker()
            status = server.client.wait()
            if status.total_slices != fold.pool_slices:
                raise ServerError(
                    f"The server has {status.total_slices} of {fold.pool_slices} slices: {status.skipped}"
                )
            annotator = SimulatedAnnotator(server.client, fold.pool, loads_prediction=False)
            evaluator = Evaluator(server.client, fold.test, folder / "test")
            yield Session(server.client, annotator, evaluator, folder, time.perf_counter() - started)
        if keep_state:
            if _size(cache := folder / "state" / "cache") > MAX_KEPT_CACHE_BYTES:
                shutil.rmtree(cache)
            keep_state(Path(shutil.make_archive(str(folder / "state"), "zip", folder / "state")).read_bytes())


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def as_of_round(state: bytes, number: int) -> bytes:
    """A kept state less its later rounds."""
    with ZipFile(BytesIO(state)) as old, ZipFile(buffer := BytesIO(), "w") as new:
        for name in (
            name for name in old.namelist() if not name.startswith("rounds/") or name[:11] <= f"rounds/{number:04d}"
        ):
            new.writestr(name, old.read(name))
    return buffer.getvalue()
