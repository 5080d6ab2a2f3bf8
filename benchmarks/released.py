"""Release 0.2.0 on a benchmark's split, with the brush alone: its Dice and its simulated time, round by round.

    git worktree add ../released f0f508e
    python benchmarks/released.py DATA/kvasir_seg polyp --checkout ../released

Finished runs are kept in benchmarks/results/released.csv.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from options import parser_for

from nextslice.benchmark.cases import Case, lay_out, pair
from nextslice.benchmark.client import Client, Status
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.local_server import LocalServer
from nextslice.benchmark.splits import hold_out
from nextslice.images.slicing import planes
from nextslice.strategies.effort import Effort, brushing

BATCH = 8


class ReleasedClient(Client):
    """Its status has fewer fields, of which only the process's id is needed here."""

    def status(self) -> Status:
        return Status.model_construct(**self.call("GET", "/nextslice/status").json())


@contextmanager
def serving(checkout: Path, pool: Sequence[Case], conf: dict[str, object]) -> Iterator[Client]:
    """Run a checkout's server on one thread. It trains only when it is told to."""
    os.environ["PYTHONPATH"] = str(checkout.resolve() / "lib")
    with tempfile.TemporaryDirectory() as name:
        conf = conf | {"labels": ",".join(pool[0].classes), "state_dir": Path(name, "state"), "threads": 1}
        conf |= {"auto_train": False, "predict_ahead": False, "draw_map": False, "validation": False}
        server = LocalServer(lay_out(pool, Path(name, "images")), conf, log=Path(name, "log"))
        server.client = ReleasedClient(server.client.url)
        with server:
            yield server.client


def run(checkout: Path, pool: list[Case], test: list[Case], seed: int, rounds: int) -> Iterator[dict[str, float]]:
    cases, effort = {case.name: case for case in pool}, Effort()
    with serving(checkout, pool, {"seed": seed}) as client, tempfile.TemporaryDirectory() as folder:
        evaluator = Evaluator(client, test, Path(folder))
        for _ in range(rounds):
            for _ in range(BATCH):
                sample = client.next_sample()
                assert sample
                case, mask = cases[sample.volume], client.infer(sample.id)
                shown, true = (planes(each, sample.axis)[sample.slices[0]] for each in (mask, case.truth()))
                effort += Effort(slices=1) + brushing(shown, true)
                np.copyto(shown, true)
                client.submit(sample.id, mask, case.layout, slices=list(sample.slices))
            task = client.call("POST", "/train/segmentation?run_sync=true").json()
            figures = {"dice": evaluator.dice(), "simulated_seconds": effort.seconds}
            yield {"labelled_slices": effort.slices, **figures, "round_seconds": sum(task["timings"].values())}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--checkout", type=Path, required=True, help="of release 0.2.0")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "released.csv")
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    pool, test = hold_out(pair(data / "images", data / "labels", arguments.classes.split(",")))
    for seed in range(arguments.seeds):
        if not out.exists() or pd.read_csv(out).query("data == @data.name and seed == @seed").empty:
            rounds = run(arguments.checkout, pool, test, seed, arguments.rounds)
            rows = [{"data": data.name, "seed": seed} | row for row in rounds]
            pd.DataFrame(rows).round(4).to_csv(out, mode="a", header=not out.exists(), index=False)
    print(pd.read_csv(out).query("data == @data.name").to_string(index=False))


if __name__ == "__main__":
    main()
