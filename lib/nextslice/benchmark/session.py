"""One server for one job of a benchmark, with its annotator and evaluator."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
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

AUDIT = "audit"
MAX_KEPT_CACHE_BYTES = 2**26


@dataclass(frozen=True)
class JobSpec:
    """All that a job needs, wherever it runs. Only the images and masks are read from disk."""

    protocol: Protocol
    classes: tuple[str, ...]
    fold: Fold
    seed: int
    start_slices: int
    image_classes: dict[str, str] = field(default_factory=dict)
    replay: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """For a strategy that labels another's picks, the names of those cases by round."""


@dataclass(frozen=True)
class Slot:
    """The device and scratch folder that a job is given, and the callbacks by which its runner follows it."""

    device: str | None = None
    scratch: Path | None = None
    fork: bool = True
    """A fork would not see which of a cluster's GPUs its job was given."""
    on_server: Callable[[LocalServer], None] = field(default=lambda server: None)
    on_round: Callable[[], None] = field(default=lambda: None)


@dataclass(frozen=True)
class Session:
    """A running server, with the simulated annotator and the evaluator that talk to it."""

    client: Client
    annotator: SimulatedAnnotator
    evaluator: Evaluator
    folder: Path
    start_up_seconds: float

    def answer_batch(
        self, strategy: str, count: int, look: Callable[[str, int], None] = lambda name, index: None
    ) -> list[Sample]:
        """Ask for `count` samples and label them. Each must be the newest round's audit or pick by the strategy.

        Args:
            look: Is given each slice before it is labelled.
        """
        status, samples = self.client.wait(), []
        expected = (status.strategy if strategy == "default" else strategy, AUDIT)
        for _ in range(count):
            sample = self.client.next_sample(strategy)
            if sample is None or sample.strategy_used not in expected or sample.round != status.round:
                raise ServerError(f"A pick was not made by {strategy} in round {status.round}: {sample}")
            look(sample.volume, sample.slices[0])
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
def open_session(
    spec: JobSpec,
    slot: Slot,
    conf: dict[str, object],
    *,
    state: bytes | None = None,
    keep_state: Callable[[bytes], None] | None = None,
) -> Iterator[Session]:
    """Start a server on the fold's pool, without its test images, and stop it afterwards.

    Args:
        conf: Server settings on top of the protocol's. None removes one.
        state: Another session's zipped state folder, to go on from.
        keep_state: Is given this session's zipped state folder once the server has stopped.
    """
    started, protocol, fold = time.perf_counter(), spec.protocol, spec.fold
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
        settings |= {"labels": ",".join(spec.classes), "state_dir": folder / "state", "seed": spec.seed}
        settings |= {"recipe": protocol.recipe, "auto_train": False, "predict_ahead": False, "validation": False}
        settings = {key: value for key, value in (settings | conf).items() if value is not None}

        server = LocalServer(
            lay_out(fold.pool, folder / "pool"),
            settings,
            log=folder / "log",
            fork=slot.fork,
            on_launch=slot.on_server,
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
