"""The server's handle on its worker process."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil
from pydantic import BaseModel

import nextslice
from nextslice.rounds.messages import Report, Setup

TUNING = {
    # UMAP with a seed is serial anyway, and numba's OpenMP pool would fight with torch's.
    "NUMBA_NUM_THREADS": "1",
    "NUMBA_THREADING_LAYER": "workqueue",
    # Idle threads sleep rather than spin, which leaves the cores to the server.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Otherwise glibc returns each activation to the kernel, and faults it in again on the next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
}
NICENESS = 5


class WorkerProcess:
    """A running worker: lines of JSON go in, and reports come out."""

    def __init__(self, setup: Setup) -> None:
        environment = TUNING | dict(os.environ)
        source_root = Path(nextslice.__file__).parents[1]
        if source_root.name == "lib":  # a checkout, which need not be installed
            inherited = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
            environment["PYTHONPATH"] = os.pathsep.join([str(source_root), *inherited])
        self._writing = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "nextslice.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            process_group=0,  # Ctrl-C is for the server, whose end then ends the worker
        )
        self.pid = self._process.pid
        self.is_ready = False
        with contextlib.suppress(psutil.Error, OSError):
            psutil.Process(self.pid).nice(NICENESS)
        self.send(setup)

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def send(self, message: BaseModel) -> None:
        """Send one line. A dead worker is noticed by the end of its reports, not here."""
        assert self._process.stdin
        with self._writing, contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(message.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()

    def reports(self) -> Iterator[Report]:
        """Yield each report as it comes, until the worker ends or is closed."""
        while line := self._next_line():
            if line.endswith(b"\n"):
                yield Report.model_validate_json(line)

    def await_ready(self) -> None:
        """Wait until the worker has warmed up, or has died."""
        self.is_ready = self.is_ready or next(self.reports(), None) is not None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()

    def _next_line(self) -> bytes:
        assert self._process.stdout
        try:
            return self._process.stdout.readline()
        except ValueError:  # another thread has closed the pipe
            return b""
