"""Start `nextslice` commands by forking a process that has already imported the libraries. Linux only.

Importing torch and MONAI takes a server ten seconds, and the tests and `crash.py` start many. So one
template process imports them once, and forks on request. The template ends when its standard input closes, which
also closes the standard input of everything that it forked.

multiprocessing's fork server would import from the working directory, and run the caller's main script again.
A fork has the environment that the template was started with. It can use CUDA as long as the template never has.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import psutil

from nextslice.benchmark.local_server import LocalServer

CAN_FORK = sys.platform == "linux"
PRELOADED = ("monailabel.interfaces.app", "sklearn.cluster", "SimpleITK")


class Template:
    """The handle on a template process. It is started on first use, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> subprocess.Popen[str]:
        """Begin the imports, without waiting for them."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", __file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                )
            return self._process

    def fork(self, words: Sequence[str], log: Path) -> psutil.Process | None:
        """Run `nextslice` with `words`, appending its output to `log`. Returns None if no process came of it."""
        with self._lock:
            template = self.start()
            assert template.stdin
            assert template.stdout
            try:
                print(json.dumps([list(words), str(log), os.getcwd()]), file=template.stdin, flush=True)
                return psutil.Process(int(template.stdout.readline()))
            except (OSError, ValueError, psutil.NoSuchProcess):
                return None


TEMPLATE = Template()


class ForkedServer(LocalServer):
    """A `LocalServer` that starts without importing its libraries, from the second one on."""

    def launch(self) -> psutil.Process:
        # Where forking fails, the ordinary start either works or logs the cause.
        forked = TEMPLATE.fork(self._words(), self.log) if CAN_FORK else None
        return forked or super().launch()


def _serve_requests() -> None:
    if sys.platform != "linux":
        return
    replies = os.dup(1)
    os.dup2(2, 1)  # libraries print when they are imported
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # libraries look for a GPU, which must not start CUDA
    gc.disable()  # imports make much to look through, and little to free
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # ended forks leave no zombie
    forks_stdin, held_open = os.pipe()
    for request in sys.stdin:
        if (pid := os.fork()) == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.close(replies)
            os.close(held_open)
            _run_command(request, forks_stdin)
        os.write(replies, f"{pid}\n".encode())


def _run_command(request: str, stdin: int) -> NoReturn:
    """Do in the fork what `python -m nextslice` does, without ever returning to the template's loop."""
    try:
        words, log, folder = json.loads(request)
        os.chdir(folder)
        os.dup2(stdin, 0)
        with open(log, "ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        sys.argv[1:] = words
        runpy.run_module("nextslice", run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(0)


if __name__ == "__main__":
    _serve_requests()
    os._exit(0)  # unloading the libraries would take seconds
