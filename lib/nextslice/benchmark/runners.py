"""Where jobs run: side by side on this machine, or on a Ray cluster."""

import os
import queue
import shutil
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import psutil

from nextslice.benchmark import forking, metrics
from nextslice.benchmark.client import ServerGoneError
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.outcome import Outcome
from nextslice.benchmark.session import Slot
from nextslice.errors import UserError

Job = Callable[[Slot], Outcome]
BYTES_PER_JOB = 3 * 2**30
RAY_RETRIES = 3


class Runner(Protocol):
    @property
    def capacity(self) -> int:
        """How many jobs to keep under way."""

    def submit(self, job: Job, on_round: Callable[[], None]) -> Future[Outcome]: ...

    def close(self) -> None:
        """End the jobs that are under way."""


class LocalRunner:
    """A thread for each job, which only talks to the job's own server process."""

    def __init__(self, scratch: Path, *, jobs: int | None, device: str, threads: int) -> None:
        gpus = _gpus() if device in ("auto", "cuda") else []
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        fitting = min(cores // threads, psutil.virtual_memory().available // BYTES_PER_JOB)
        self.capacity = jobs or len(gpus) or max(1, fitting)
        self._devices: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        for number in range(self.capacity):
            self._devices.put(gpus[number % len(gpus)] if gpus else None)
        self._scratch = scratch
        self._servers: list[LocalServer] = []
        self._closed = False
        self._threads = ThreadPoolExecutor(self.capacity)
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        _load_libraries(fork=True)

    def submit(self, job: Job, on_round: Callable[[], None]) -> Future[Outcome]:
        def work() -> Outcome:
            device = self._devices.get()
            try:
                return job(Slot(device, self._scratch, on_server=self._track, on_round=on_round))
            finally:
                self._devices.put(device)

        return self._threads.submit(work)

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
    """Each job is a Ray task that starts its own server on its node. A lost one starts again from its beginning."""

    def __init__(self, address: str, *, jobs: int | None, device: str, threads: int) -> None:
        try:
            import ray
        except ImportError:
            raise UserError("--ray needs Ray: pip install 'ray>=2.40', or install nextslice's `ray` extra.") from None
        try:
            ray.init(address=address, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise UserError(f"The Ray cluster at {address} cannot be joined: {error}") from None
        self._ray, self._jobs, self._threads = ray, jobs, threads
        self._gpus = int(device != "cpu" and ray.cluster_resources().get("GPU", 0) > 0)
        self._task = ray.remote(
            num_cpus=threads, num_gpus=self._gpus, max_retries=RAY_RETRIES, retry_exceptions=[ServerGoneError]
        )(_run_on_node)

    @property
    def capacity(self) -> int:
        """One more than fits, so that a cluster that scales sees the demand."""
        resources = self._ray.cluster_resources()
        return self._jobs or 1 + int(
            resources.get("GPU", 0) if self._gpus else resources.get("CPU", 0) // self._threads
        )

    def submit(self, job: Job, on_round: Callable[[], None]) -> Future[Outcome]:
        return self._task.remote(job, fork=not self._gpus).future()

    def close(self) -> None:
        self._ray.shutdown()


def _run_on_node(job: Job, *, fork: bool) -> Outcome:
    _load_libraries(fork=fork)
    return job(Slot(fork=fork))


def _load_libraries(*, fork: bool) -> None:
    """Have the servers' libraries imported while this process imports its own."""
    if forking.CAN_FORK and fork:
        forking.TEMPLATE.start()
    metrics.warm_up()


def _gpus() -> list[str]:
    import torch

    return [f"cuda:{number}" for number in range(torch.cuda.device_count())]
