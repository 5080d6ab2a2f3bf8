"""Whether a model gets worse by learning from the slices that only a signature has confirmed.

    python benchmarks/finishing.py DATA/promise12 prostate --last 15 --state FOLDER
    python benchmarks/signed.py DATA/promise12 prostate FOLDER

From the labels that finishing left, a new model is trained with those slices and without, for each of 3 seeds. It is
judged on up to 15 cases that the study does not have.
"""

import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from options import parser_for

from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.replay import ReplayClient
from nextslice.offline.maintenance.rebuild import rebuild
from nextslice.rounds.worker.examples import Examples

SEEDS = 3
JUDGED = 15


def dice_of_new_model(finished: Path, cases: list[Case], seed: int, *, with_signed: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        state = shutil.copytree(finished / "state", Path(name, "state"), ignore=shutil.ignore_patterns("rounds"))
        rebuild(state)
        conf = {"state_dir": state, "seed": seed, "auto_train": False, "predict_ahead": False, "threads": 1}
        with (
            nullcontext() if with_signed else patch.object(Examples, "signed", return_value={}),
            ReplayClient(finished / "images", conf) as client,
        ):
            assert client.train(score=False).status == "DONE"
            others = [case for case in cases if case.name not in client.study.images.dataset.by_name]
            return Evaluator(client, others[:JUDGED], Path(name, "judged")).dice()


def main() -> None:
    parser = parser_for(__doc__, "a folder with images/ and labels/")
    parser.add_argument("finished", type=Path)
    arguments = parser.parse_args()
    cases = pair(arguments.data / "images", arguments.data / "labels", arguments.classes.split(","))
    rows = [
        (seed, with_signed, dice_of_new_model(arguments.finished, cases, seed, with_signed=with_signed))
        for seed in range(SEEDS)
        for with_signed in (False, True)
    ]
    table = pd.DataFrame(rows, columns=["seed", "with_signed", "dice"]).round(4)
    table.to_csv(Path(__file__).parent / "results" / f"signed-{arguments.data.name}.csv", index=False)
    print(table.pivot(index="seed", columns="with_signed", values="dice"))


if __name__ == "__main__":
    main()
