"""Held-out Dice of the default settings after 64 slices, labelled over HTTP by the simulated annotator.

    python benchmarks/dice.py DATA/msd_heart atrium
    python benchmarks/dice.py DATA/msd_hippocampus anterior,posterior

Each finished seed is added to benchmarks/results/dice.csv, and is not run again.
"""

import argparse
import csv
import statistics
import tempfile
import time
from pathlib import Path

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import lay_out, pair
from nextslice.benchmark.evaluation import Examiner
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.splits import hold_out

SLICES = 64
FIELDS = ("data", "seed", "slices", "rounds", "dice", "threads", "seconds")


def run(data: Path, classes: str, seed: int, threads: int) -> dict[str, object]:
    pool, held_out = hold_out(pair(data / "images", data / "labels", classes.split(",")))
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        conf = {"labels": classes, "state_dir": folder / "state", "seed": seed, "threads": threads}
        with LocalServer(lay_out(pool, folder / "pool"), conf, log=folder / "log") as server:
            annotator = SimulatedAnnotator(server.client, pool)
            for _ in range(SLICES):
                annotator.label_next()
                status = server.client.wait()
            dice = Examiner(server.client, held_out, folder / "test").dice()
    values = (data.name, seed, status.confirmed_slices, status.round, f"{dice:.4f}", threads)
    return dict(zip(FIELDS, (*values, round(time.monotonic() - started)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with images/ and labels/")
    parser.add_argument("classes")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "dice.csv")
    arguments = parser.parse_args()
    if not arguments.out.exists():
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        arguments.out.write_text(",".join(FIELDS) + "\n")

    def finished() -> dict[int, float]:
        rows = csv.DictReader(arguments.out.read_text().splitlines())
        return {int(row["seed"]): float(row["dice"]) for row in rows if row["data"] == arguments.data.name}

    for seed in sorted(set(range(arguments.seeds)) - finished().keys()):
        row = run(arguments.data, arguments.classes, seed, arguments.threads)
        with arguments.out.open("a", newline="") as file:
            csv.DictWriter(file, FIELDS, lineterminator="\n").writerow(row)
        print(row, flush=True)
    print(f"{arguments.data.name}: mean Dice {statistics.mean(finished().values()):.3f} over {finished()}")


if __name__ == "__main__":
    main()
