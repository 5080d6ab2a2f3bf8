"""One call: running steps until its time is up."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gpu_work.journal import Journal
from gpu_work.steps import Group, Step

ROOT = Path(__file__).resolve().parents[2]
SECONDS_BETWEEN_LOOKS = 0.2
LINES_OF_A_FAILURE = 15


class Call:
    """The steps that a call begins with have all of its time. One that then gets no further is given up as too long.

    So every call ends a step, advances one or gives one up, and calling again and again comes to an end.
    """

    def __init__(self, journal: Journal, logs: Path, deadline: float) -> None:
        self._journal = journal
        self._logs = logs
        self._deadline = deadline
        self._has_ended_a_step = False

    def work_through(self, groups: Sequence[Group]) -> None:
        for group in groups:
            left = deque(step for step in group.steps if self._journal.of(step.name).state == "left")
            running: dict[subprocess.Popen[bytes], ExitStack] = {}
            with ExitStack() as every:
                while (left or running) and time.monotonic() < self._deadline:
                    if left and len(running) < group.at_once:
                        if not (step := left.popleft()).lacks():
                            own = every.enter_context(ExitStack())
                            running[own.enter_context(self._attempt(step))] = own
                        continue
                    time.sleep(SECONDS_BETWEEN_LOOKS)
                    for process in [each for each in running if each.poll() is not None]:
                        running.pop(process).close()

    @contextmanager
    def _attempt(self, step: Step) -> Iterator[subprocess.Popen[bytes]]:
        """Start a step. On leaving, end it with all its children, and note how far it came."""
        print(f"{step.name}: started", flush=True)
        has_whole_call = not self._has_ended_a_step
        started = time.monotonic()
        log = self._logs / f"{step.name}.log"
        with step.running(), log.open("ab") as file:
            process = subprocess.Popen(
                [sys.executable, *map(str, step.arguments)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                env=_environment(),
                process_group=0,
            )
            try:
                yield process
            finally:
                status = process.poll()
                _end_with_children(process)
                process.wait()
        self._has_ended_a_step = True
        self._note(step, status, time.monotonic() - started, log, has_whole_call=has_whole_call)

    def _note(self, step: Step, status: int | None, seconds: float, log: Path, *, has_whole_call: bool) -> None:
        old = self._journal.of(step.name)
        entry = replace(old, seconds=round(old.seconds + seconds, 1))
        if status == 0:
            entry = replace(entry, state="done")
        elif status is not None:
            entry = replace(entry, state="failed", note=f"with status {status}, see its log")
            print(*log.read_text(errors="replace").splitlines()[-LINES_OF_A_FAILURE:], sep="\n")
        elif (progress := step.progress()) > old.furthest:
            entry = replace(entry, furthest=progress)
        elif has_whole_call:
            note = f"for a call of {seconds:.0f} s; add --retry, with more --seconds or fewer --jobs"
            entry = replace(entry, state="too long", note=note)
        self._journal.put(step.name, entry)
        print(f"{step.name}: {'stopped' if entry.state == 'left' else entry.state} after {seconds:.0f} s", flush=True)


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        raise OSError("The list needs process groups, which Windows lacks.")
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _environment() -> dict[str, str]:
    paths = [str(ROOT / "lib"), str(ROOT / "benchmarks"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
