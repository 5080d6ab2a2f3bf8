"""Work through the measurements that need a GPU, unattended, in calls of limited length.

    PYTHONPATH=lib python benchmarks/gpu_list.py --out gpu --data data --weights weights

Run it again until nothing is left. docs/gpu.md says what is measured, and how to take it to a bare host.
It exits with 0 when all is done, with 3 when another call would do more, and with 1 when the rest needs attention.
"""

import argparse
import signal
import subprocess
import sys
import time
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock, Timeout
from gpu_work import summary
from gpu_work.call import Call
from gpu_work.journal import Journal
from gpu_work.plan import Plan
from gpu_work.steps import Group

AGAIN = 3


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="for the progress, the result tables and the logs")
    add("--work", type=Path, metavar="DIR", help="for large files that may be lost (default: OUT-work)")
    add("--data", type=Path, default=Path("data"), metavar="DIR", help="holds SET/images and SET/labels")
    add("--weights", type=Path, default=Path("weights"), metavar="DIR", help="as `nextslice weights` wrote it")
    add("--device", choices=("cuda", "cpu"), default="cuda")
    add("--seconds", type=float, default=540, help="of this call (default: 540); 0 only prints where the list stands")
    add("--jobs", type=int, default=8, metavar="N", help="the most runs that share the device (default: 8)")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="of steps' names, such as '2-*' or '*busi*'")
    add("--retry", action="store_true", help="try the steps again that failed or were too long")
    add("--tiny", action="store_true", help="prove the set-up on generated images and random weights")
    given = parser.parse_args()
    if given.jobs < 1 or not given.seconds >= 0:
        parser.error("--jobs must be at least 1, and --seconds at least 0")
    return given


def chosen(groups: list[Group], patterns: list[str]) -> list[Group]:
    names = [step.name for group in groups for step in group.steps]
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            sys.exit(f"No step is named like {pattern}. The steps are {', '.join(names)}.")
    return [
        Group([step for step in group.steps if any(fnmatch(step.name, each) for each in patterns)], group.at_once)
        for group in groups
    ]


def has_gpu() -> bool:
    """Ask in another process, so that this one holds none of the GPU's memory."""
    return subprocess.run([sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]).returncode == 0


def report(groups: list[Group], journal: Journal) -> int:
    """Print where each step stands, and return the exit status."""
    states: Counter[str] = Counter()
    names: dict[str, list[str]] = {}
    for step in (step for group in groups for step in group.steps):
        entry = journal.of(step.name)
        state, note = entry.state, entry.note
        if state == "left" and (lacking := step.lacks()):
            state, note = "waiting", f"for {lacking}"
        states[state] += 1
        names.setdefault(f"{state} {note}".strip(), []).append(step.name)
    for heading, steps in names.items():
        print(f"{heading}: {', '.join(steps)}")
    print(", ".join(f"{count} {state}" for state, count in states.items()) + ".")
    return AGAIN if states["left"] else 0 if set(states) == {"done"} else 1


def main() -> int:
    given = options()
    deadline = time.monotonic() + given.seconds
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # unwinding ends the steps too
    out = given.out.resolve()
    work = (given.work or out.with_name(f"{out.name}-work")).resolve()
    plan = Plan(out, work, given.data.resolve(), given.weights.resolve(), given.device, given.jobs, given.tiny)
    groups = chosen(plan.groups(), given.only)
    if given.seconds and given.device == "cuda" and not has_gpu():
        sys.exit("PyTorch finds no GPU. To prove the set-up without one, add: --tiny --device cpu")
    for folder in (out / "logs", work):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(work / ".lock", timeout=0):
            journal = Journal(out / "progress.json", given.device + (", tiny" if given.tiny else ""))
            journal.reopen([step for group in groups for step in group.steps], retry=given.retry)
            Call(journal, out / "logs", deadline).work_through(groups)
    except Timeout:
        sys.exit(f"Another call is working in {work}.")
    text = summary.of(plan)
    (out / "summary.txt").write_text(text, encoding="utf-8")
    print(f"\n{text}")
    return report(groups, journal)


if __name__ == "__main__":
    sys.exit(main())
