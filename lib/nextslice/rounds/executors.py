"""Where a job is run: in a worker process, as a server does it, or in this process."""

import logging
import threading
from collections.abc import Callable
from typing import Protocol

import torch

from nextslice.rounds.messages import Job, Order, Report, Setup
from nextslice.rounds.process import WorkerProcess
from nextslice.rounds.worker.reporting import run_and_report
from nextslice.rounds.worker.runner import RoundRunner

logger = logging.getLogger(__name__)

STOPPED = "Stopped on request."


class WorkerDiedError(Exception):
    """The process that had the job has ended. Another may be given the job."""


class Executor(Protocol):
    """Runs one job at a time. One thread calls `prepare` and `run`; any thread may call the rest."""

    @property
    def is_ready(self) -> bool:
        """Whether a job would begin at once."""

    def prepare(self) -> None:
        """Get ready for a job, and wait for that."""

    def run(self, job: Job, on_report: Callable[[Report], None], stop: threading.Event) -> Report:
        """Do a job, and return its last report. `on_report` gets those before it. If that raises, the job ends."""

    def interrupt(self) -> None:
        """Make the job in hand notice that its `stop` has been set."""

    def close(self) -> None:
        """End the job in hand, and run no other."""


class WorkerExecutor:
    """Runs jobs in one long-lived process, so that training never holds up a request. It is restarted if it dies."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._lock = threading.RLock()
        self._worker: WorkerProcess | None = None
        self._closed = False

    @property
    def is_ready(self) -> bool:
        worker = self._worker
        return worker is not None and worker.is_ready

    def prepare(self) -> None:
        if worker := self._live_worker():
            worker.await_ready()

    def run(self, job: Job, on_report: Callable[[Report], None], stop: threading.Event) -> Report:
        with self._lock:
            worker = self._live_worker()
            if worker is None or stop.is_set():
                return Report(job=job.id, status="STOPPED", message=STOPPED)
            worker.send(Order(job=job))
        worker.await_ready()
        for report in worker.reports():
            if report.job != job.id:  # of an earlier job, which was given up before its end
                continue
            if report.status != "RUNNING":
                return report
            try:
                on_report(report)
            except Exception:
                self.interrupt()
                raise
        worker.kill()
        raise WorkerDiedError

    def interrupt(self) -> None:
        with self._lock:
            if self._worker:
                self._worker.send(Order(job=None))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._worker:
                self._worker.close()

    def _live_worker(self) -> WorkerProcess | None:
        """Return the worker, and start one if there is none or it has died. None once this is closed."""
        with self._lock:
            if self._closed:
                return None
            if self._worker and self._worker.exit_code is not None:
                logger.warning("The worker ended with code %s; starting another", self._worker.exit_code)
                self._worker.close()
                self._worker = None
            if self._worker is None:
                self._worker = WorkerProcess(self._setup)
            return self._worker


class InlineExecutor:
    """Runs jobs in the calling thread. It suits a caller that waits for each round, such as a replayed benchmark.

    A network is initialised from PyTorch's global generator, so only one study in a process may train at a time.
    """

    is_ready = True

    def __init__(self, runner: RoundRunner) -> None:
        self._runner = runner
        self._running = threading.Lock()

    def prepare(self) -> None:
        pass

    def run(self, job: Job, on_report: Callable[[Report], None], stop: threading.Event) -> Report:
        if stop.is_set():
            return Report(job=job.id, status="STOPPED", message=STOPPED)
        # Sums are rounded by how they are split over threads, so the job gets as many as a worker would give it.
        threads = torch.get_num_threads()
        torch.set_num_threads(self._runner.setup.settings.threads or threads)
        try:
            with self._running:
                return run_and_report(self._runner, job, on_report, stop)
        finally:
            torch.set_num_threads(threads)

    def interrupt(self) -> None:
        """The job looks at its `stop` after every step."""

    def close(self) -> None:
        with self._running:
            self._runner.close()
