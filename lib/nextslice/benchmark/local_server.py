"""A real server in a process of its own."""

import contextlib
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Self

import psutil

from nextslice.benchmark.client import Client, ServerGoneError
from nextslice.benchmark.interface import ServerError

SECONDS_TO_START = 1800
"""Generous, as a first start reads every image."""
SECONDS_TO_STOP = 10


def free_port(preferred: int = 0) -> int:
    """Return `preferred` if that port of loopback is free, else one that the system chooses."""
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_alive(process: psutil.Process) -> bool:
    """Whether a process still runs. One that has ended may stay listed until someone collects its exit code."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class LocalServer:
    """Runs `nextslice serve` on loopback, from entering the context to leaving it, or to this process's end.

    Args:
        conf: The server's settings.
        log: The file that its output is appended to.
        port: By default a free one.
        on_launch: Is called as soon as there is a process, before the server answers.
    """

    def __init__(
        self,
        studies: Path,
        conf: Mapping[str, object],
        *,
        log: Path,
        port: int | None = None,
        on_launch: Callable[["LocalServer"], None] = lambda server: None,
    ) -> None:
        self._on_launch = on_launch
        self.port = port or free_port()
        self.client = Client(f"http://127.0.0.1:{self.port}")
        self.log = log
        self._arguments = [str(studies), *(word for key, value in conf.items() for word in ("--conf", key, str(value)))]

    def command(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "nextslice", *self._words()]

    def launch(self) -> psutil.Process:
        with self.log.open("ab") as log:
            return psutil.Popen(self.command(), stdin=PIPE, stdout=log, stderr=STDOUT)

    def __enter__(self) -> Self:
        self.start()
        return self

    def start(self) -> None:
        """Start the server, or start it again after `kill`, and wait until it answers."""
        self.process = self.launch()
        try:
            self._on_launch(self)
            self._await_start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            self.process.terminate()
            self.process.wait(SECONDS_TO_STOP)
        self.kill()
        self.client.hang_up()
        if isinstance(self.process, psutil.Popen):
            self.process.stdin.close()

    def kill(self) -> None:
        """End the server at once, as a crash would, and wait until it is gone."""
        with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            self.process.kill()
            self.process.wait(SECONDS_TO_STOP)

    def _words(self) -> list[str]:
        return ["serve", *self._arguments, "--port", str(self.port), "--end-with-stdin"]

    def _is_ours(self, pid: int) -> bool:
        """Another server may have taken the port in the seconds before ours could."""
        return pid == self.process.pid or pid in [child.pid for child in self.process.children()]

    def _await_start(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_START
        while is_alive(self.process) and time.monotonic() < deadline:
            with contextlib.suppress(ServerError, psutil.Error):
                if self._is_ours((status := self.client.status()).pid) and not status.unread_images:
                    return
            time.sleep(0.2)
        # As it exits, a library of PyTorch's may list its leaks below the error.
        last_lines = self.log.read_text(errors="replace").partition("nanobind: leaked")[0].splitlines()[-5:]
        raise ServerGoneError("\n".join(["The server did not start:", *last_lines]))
