"""A real server in a process of its own."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

from nextslice.benchmark.client import Client, ServerError, ServerGoneError

SECONDS_TO_START = 1800
"""Generous, as a first start reads every image."""
SECONDS_TO_STOP = 10


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class LocalServer:
    """`nextslice serve`, from entering the context to leaving it, or to this process's end."""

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
        serve = [sys.executable, "-P", "-m", "nextslice", "serve"]
        return [*serve, *self._arguments, "--port", str(self.port), "--end-with-stdin"]

    def __enter__(self) -> Self:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdin=subprocess.PIPE, stdout=log, stderr=subprocess.STDOUT)
        try:
            self._on_launch(self)
            self._await_start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        with self.process:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(SECONDS_TO_STOP)
            self.process.kill()

    def _is_ours(self, pid: int) -> bool:
        """Another server may have taken the port in the seconds before ours could."""
        return pid == self.process.pid or pid in [child.pid for child in psutil.Process(self.process.pid).children()]

    def _await_start(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_START
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ServerError, psutil.Error):
                if self._is_ours(self.client.status().pid):
                    return
            time.sleep(0.2)
        last_lines = self.log.read_text(errors="replace").splitlines()[-5:]
        raise ServerGoneError("\n".join(["The server did not start:", *last_lines]))
