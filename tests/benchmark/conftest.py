import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from nextslice.benchmark.local_server import is_alive
from nextslice.cli.demo.phantoms import write_phantoms
from tests.helpers import eventually

STUDY = """
images = "images"
labels = "labels"
classes = ["organ", "<b>lesion</b>"]
strategies = ["entropy-umap", "foreground-random", "random"]
seeds = 1
start_size = 6
rounds = 2
batch_size = 3

[conf]
device = "cpu"
steps = 30
width = 8
max_size = 32
audit_every = 3
"""


@dataclass
class Finished:
    folder: Path
    out: Path
    interrupted_results: str
    served: set[str]
    output: str

    def command(self, out, *words):
        return [sys.executable, "-m", "nextslice", "benchmark", f"{self.folder}/study.toml", "--out", str(out), *words]


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A benchmark that was killed after its first run, and then resumed."""
    folder = tmp_path_factory.mktemp("benchmark")
    write_phantoms(folder, 8)
    (folder / "study.toml").write_text(STUDY)
    done = Finished(folder, folder / "out", "", set(), "")

    def has_a_run():
        assert driver.poll() is None
        for where, _, names in os.walk(done.out / ".nextslice-work"):  # unlike glob, it lets a run's folder vanish
            if Path(where).name.startswith("pool-"):
                done.served.update(names)
        return (done.out / "results.csv").exists()

    with subprocess.Popen(done.command(done.out, "--jobs", "2")) as driver:
        try:
            eventually(has_a_run, seconds=600)
            children = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    eventually(lambda: not any(map(is_alive, children)), seconds=60)
    done.interrupted_results = (done.out / "timings.csv").read_text()
    done.output = subprocess.check_output(done.command(done.out, "--jobs", "2"), text=True, timeout=900)
    return done
