"""One study for one run of a benchmark, with its annotator and evaluator."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from nextslice.benchmark.annotator import Correction, SimulatedAnnotator
from nextslice.benchmark.design import Fold
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.interface import Request, ServerError, StudyClient
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.replay import ReplayClient
from nextslice.benchmark.workspace import Workspace
from nextslice.study.status import Status

AUDIT = "audit"
MAX_ZIPPED_CACHE_BYTES = 2**26


@dataclass(frozen=True)
class RunSpec:
    """All that a run needs, wherever it takes place. Only the images and masks are read from disk."""

    protocol: Protocol
    classes: tuple[str, ...]
    fold: Fold
    seed: int
    start_slices: int
    image_classes: dict[str, str] = field(default_factory=dict)
    given_picks: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """For a strategy that labels another's picks, the names of those cases by round."""


@dataclass(frozen=True)
class Slot:
    """What a run is given by its runner, and the callbacks by which the runner follows it."""

    device: str | None = None
    scratch: Path | None = None
    replay: bool = False
    """Whether the study is opened in this process, rather than behind a server."""
    workspace: Workspace | None = None
    """What earlier runs have left for it, if anything."""
    on_server: Callable[[LocalServer], None] = field(default=lambda server: None)
    on_round: Callable[[str], None] = field(default=lambda news: None)


@dataclass(frozen=True)
class Session:
    """An open study, with the simulated annotator and the evaluator that talk to it."""

    client: StudyClient
    annotator: SimulatedAnnotator
    evaluator: Evaluator
    folder: Path
    start_up_seconds: float

    def answer_batch(self, strategy: str, count: int) -> list[tuple[Request, Correction]]:
        """Ask for `count` slices and label them. Each must be the newest round's audit or pick by the strategy."""
        status = self.client.wait()
        answers = []
        for _ in range(count):
            request = self.next_request(strategy, status)
            [correction] = self.annotator.answer(request)
            answers.append((request, correction))
        return answers

    def next_request(self, strategy: str, status: Status) -> Request:
        """Ask for a slice, which must be an audit or a pick by the strategy in the round that `status` has."""
        expected = (status.strategy if strategy == "default" else strategy, AUDIT)
        request = self.client.next_request(strategy)
        if request is None:
            raise ServerError("The pool has no slice left to label. Choose a smaller budget.")
        if request.strategy not in expected or request.round != status.round:
            raise ServerError(f"A pick was not made by {strategy} in round {status.round}: {request}")
        return request

    def train(self, *, score: bool, steps: int | None = None) -> dict[str, float]:
        """Run a round and wait for it. Returns the round's own timings."""
        task = self.client.train(score=score, steps=steps)
        if task.status != "DONE":
            raise ServerError(f"A round did not finish: {task.details[-1]}")
        return dict(task.timings)


@contextmanager
def open_session(
    spec: RunSpec,
    slot: Slot,
    conf: dict[str, object],
    *,
    state: bytes | None = None,
    keep_state: Callable[[bytes], None] | None = None,
) -> Iterator[Session]:
    """Open a study on the fold's pool, without its test images, and close it afterwards.

    Args:
        conf: Settings on top of the protocol's. None removes one.
        state: Another session's zipped state folder, to go on from.
        keep_state: Is given this session's zipped state folder once the study is closed.
    """
    started = time.perf_counter()
    fold = spec.fold
    with tempfile.TemporaryDirectory(prefix="nextslice-run-", dir=slot.scratch) as name:
        folder = Path(name)
        state_folder = folder / "state"
        if state:
            ZipFile(BytesIO(state)).extractall(state_folder)
        workspace = slot.workspace or Workspace(folder)
        settings = _settings(spec, slot, state_folder, conf)
        opened = _replayed if slot.replay else _served
        with opened(fold, slot, workspace, settings) as client:
            status = client.wait()
            if status.total_slices != fold.pool_slices:
                raise ServerError(f"The study has {status.total_slices} of {fold.pool_slices} slices: {status.skipped}")
            annotator = SimulatedAnnotator(client, fold.pool, truth=workspace.truth)
            evaluator = Evaluator(client, fold.test, workspace.held_out(fold), truth=workspace.truth)
            yield Session(client, annotator, evaluator, folder, time.perf_counter() - started)
        if keep_state:
            keep_state(_zipped(state_folder))


def _settings(spec: RunSpec, slot: Slot, state: Path, conf: dict[str, object]) -> dict[str, str]:
    """Return the settings as text, which is how a server gets them."""
    # One thread unless told otherwise, so that results do not depend on how many runs share the machine.
    settings: dict[str, object] = {"threads": 1, "draw_map": False}
    # The papers' protocols label whole slices.
    settings["request_parts"] = spec.protocol.recipe == "default"
    settings |= spec.protocol.conf
    settings["questions"] = "auto" if spec.protocol.tools == "all" else "exact"
    if slot.device:
        settings["device"] = slot.device
    settings |= {"labels": ",".join(spec.classes), "state_dir": state, "seed": spec.seed}
    settings |= {"recipe": spec.protocol.recipe, "auto_train": False, "predict_ahead": False, "validation": False}
    return {key: str(value) for key, value in (settings | conf).items() if value is not None}


@contextmanager
def _served(fold: Fold, slot: Slot, workspace: Workspace, settings: dict[str, str]) -> Iterator[StudyClient]:
    log = Path(settings["state_dir"]).with_name("log")
    with LocalServer(workspace.pool(fold), settings, log=log, on_launch=slot.on_server) as server:
        server.client.await_worker()
        yield server.client


@contextmanager
def _replayed(fold: Fold, slot: Slot, workspace: Workspace, settings: dict[str, str]) -> Iterator[StudyClient]:
    with (
        workspace.lending_cache(fold, Path(settings["state_dir"])),
        ReplayClient(workspace.pool(fold), settings, read=workspace.image) as client,
    ):
        yield client


def _zipped(state: Path) -> bytes:
    cache = state / "cache"
    if sum(path.stat().st_size for path in cache.rglob("*")) > MAX_ZIPPED_CACHE_BYTES:
        shutil.rmtree(cache)
    return Path(shutil.make_archive(str(state), "zip", state)).read_bytes()
