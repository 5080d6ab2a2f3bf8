"""Where a benchmark's runs take place: in this process, side by side on this machine, or on a Ray cluster."""

import multiprocessing
import os
import queue
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import psutil
import torch

from nextslice.benchmark.client import ServerGoneError
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.outcome import Outcome
from nextslice.benchmark.session import Slot
from nextslice.benchmark.workspace import Workspace
from nextslice.errors import UserError
from nextslice.offline.evaluation import metrics

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection
Work = Callable[[Slot], Outcome]
OnRound = Callable[[str], None]
BYTES_PER_RUN = 3 * 2**30
RAY_RETRIES = 3


class Runner(Protocol):
    @property
    def capacity(self) -> int:
        """How many runs to keep under way."""

    def submit(self, work: Work, on_round: OnRound) -> Future[Outcome]: ...

    def close(self) -> None:
        """End the runs that are under way."""


class ReplayRunner:
    """Replays one run after another in the calling thread, all with one workspace."""

    capacity = 1

    def __init__(self, scratch: Path, device: str | None = None) -> None:
        self._scratch = _emptied(scratch)
        self._device = device
        self._workspace = Workspace(scratch)
        metrics.warm_up()

    def submit(self, work: Work, on_round: OnRound) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        slot = Slot(self._device, self._scratch, replay=True, workspace=self._workspace, on_round=on_round)
        try:
            future.set_result(work(slot))
        except UserError as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)


class ReplayPool:
    """Replays side by side. Each has a process of its own, as studies in one would share PyTorch's generator."""

    def __init__(self, scratch: Path, *, jobs: int, device: str) -> None:
        self.capacity = jobs
        self._scratch = _emptied(scratch)
        self._threads = ThreadPoolExecutor(jobs)
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._processes = []
        context = multiprocessing.get_context("spawn")  # a fork could not use CUDA
        for number, own_device in enumerate(_shared_out(_gpus(device), jobs)):
            ours, theirs = context.Pipe()
            process = context.Process(target=_replay_orders, args=(theirs, scratch / str(number), own_device))
            process.start()
            theirs.close()
            self._processes.append(process)
            self._idle.put(ours)

    def submit(self, work: Work, on_round: OnRound) -> Future[Outcome]:
        return self._threads.submit(self._hand_over, work, on_round)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._threads.shutdown(cancel_futures=True)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _hand_over(self, work: Work, on_round: OnRound) -> Outcome:
        connection = self._idle.get()
        try:
            connection.send(work)
            while isinstance(reply := connection.recv(), str):
                on_round(reply)
        except (EOFError, OSError):
            raise UserError("Its process has ended. Is memory short?") from None
        finally:
            self._idle.put(connection)
        if isinstance(reply, BaseException):
            raise reply
        return reply


def _replay_orders(connection: Connection, scratch: Path, device: str | None) -> None:
    """Do each run that arrives. Send back a line for each of its rounds, and then its outcome or its error."""

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process
    threading.Thread(target=end_with_parent, daemon=True).start()
    runner = ReplayRunner(scratch, device)
    while True:
        future = runner.submit(connection.recv(), connection.send)
        connection.send(future.exception() or future.result())


class ServerRunner:
    """A thread for each run, which only talks to the run's own server process."""

    def __init__(self, scratch: Path, *, jobs: int | None, device: str, threads: int) -> None:
        gpus = _gpus(device)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        fitting = min(cores // threads, psutil.virtual_memory().available // BYTES_PER_RUN)
        self.capacity = jobs or len(gpus) or max(1, fitting)
        self._devices: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        for own_device in _shared_out(gpus, self.capacity):
            self._devices.put(own_device)
        self._scratch = _emptied(scratch)
        self._servers: list[LocalServer] = []
        self._closed = False
        self._threads = ThreadPoolExecutor(self.capacity)
        metrics.warm_up()

    def submit(self, work: Work, on_round: OnRound) -> Future[Outcome]:
        def on_a_device() -> Outcome:
            device = self._devices.get()
            try:
                return work(Slot(device, self._scratch, on_server=self._track, on_round=on_round))
            finally:
                self._devices.put(device)

        return self._threads.submit(on_a_device)

    def close(self) -> None:
        self._closed = True
        for server in self._servers:
            server.kill()
        self._threads.shutdown(cancel_futures=True)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _track(self, server: LocalServer) -> None:
        self._servers.append(server)
        if self._closed:
            raise CancelledError


class RayRunner:
    """Each run is a Ray task, with its own study on its node. A lost one starts again from its beginning."""

    def __init__(self, address: str, *, jobs: int | None, device: str, threads: int, replay: bool) -> None:
        try:
            import ray
        except ImportError:
            raise UserError("--ray needs Ray: pip install 'ray>=2.40', or install nextslice's `ray` extra.") from None
        try:
            ray.init(address=address, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise UserError(f"The Ray cluster at {address} cannot be joined: {error}") from None
        self._ray = ray
        self._jobs = jobs
        self._threads = threads
        self._replay = replay
        self._uses_gpus = device != "cpu" and ray.cluster_resources().get("GPU", 0) > 0
        self._task = ray.remote(
            num_cpus=threads, num_gpus=int(self._uses_gpus), max_retries=RAY_RETRIES, retry_exceptions=[ServerGoneError]
        )(_run_on_node)

    @property
    def capacity(self) -> int:
        """One more than fits, so that a cluster that scales sees the demand."""
        resources = self._ray.cluster_resources()
        fitting = resources.get("GPU", 0) if self._uses_gpus else resources.get("CPU", 0) // self._threads
        return self._jobs or 1 + int(fitting)

    def submit(self, work: Work, on_round: OnRound) -> Future[Outcome]:
        return self._task.remote(work, replay=self._replay).future()

    def close(self) -> None:
        self._ray.shutdown()


def _run_on_node(work: Work, *, replay: bool) -> Outcome:
    metrics.warm_up()
    return work(Slot(replay=replay))


def _emptied(scratch: Path) -> Path:
    """An interrupted benchmark may have left its folder behind."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    return scratch


def _gpus(device: str) -> list[str]:
    """Return the GPUs to spread runs over, which are none if the `device` setting names the CPU or one GPU."""
    return [f"cuda:{number}" for number in range(torch.cuda.device_count())] if device in ("auto", "cuda") else []


def _shared_out(gpus: list[str], count: int) -> list[str | None]:
    return [gpus[number % len(gpus)] if gpus else None for number in range(count)]
