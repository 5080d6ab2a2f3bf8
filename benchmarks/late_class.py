"""Whether a class that is added later is learnt as well as one that was there from the start.

    python benchmarks/late_class.py DATA/openkbp_neck brainstem,cord,rightparotid,leftparotid,mandible

The last class is the late one. Both studies get the same 32 exact labels in three rounds, from 12 cases. Half of them
are for all classes, and half say nothing about the last. The late study gets the latter first, and the other one last.
Dice is on the held-out cases, for each of 3 seeds.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from options import parser_for

from nextslice.benchmark.annotator import AUTHOR, SimulatedAnnotator
from nextslice.benchmark.cases import Case, lay_out, pair
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.replay import ReplayClient
from nextslice.benchmark.splits import hold_out
from nextslice.labels.class_changes import AddClass

SEEDS = 3
CASES = 12
BATCH = 8
CONF = {"auto_train": False, "predict_ahead": False, "validation": False, "threads": 1}
Slices = list[tuple[str, int]]


def two_halves(pool: Sequence[Case], late: int, seed: int) -> tuple[Slices, Slices]:
    """Return the slices that are labelled for all classes, and those that are labelled for all but the late one."""
    rng = np.random.default_rng(seed)
    present = {(case.name, index): values for case in pool for index, values in enumerate(case.present) if values}

    def drawn(slices: Slices, count: int) -> Slices:
        return [slices[row] for row in rng.permutation(len(slices))[:count]]

    showing = drawn([at for at, values in present.items() if late in values], BATCH)
    others = drawn([at for at in present if at not in showing], 3 * BATCH)
    return drawn(showing + others[:BATCH], 2 * BATCH), others[BATCH:]


def dice_by_class(pool: Sequence[Case], test: Sequence[Case], seed: int, *, is_late: bool) -> dict[str, float]:
    names = list(pool[0].classes)
    complete, partial = two_halves(pool, len(names), seed)
    rounds = [(complete[:BATCH], names), (complete[BATCH:], names)]
    rounds.insert(0 if is_late else 2, (partial, names[:-1]))
    with tempfile.TemporaryDirectory() as folder:
        own = {"labels": ",".join(rounds[0][1]), "seed": seed, "state_dir": Path(folder, "state")}
        with ReplayClient(lay_out(pool, Path(folder, "pool")), CONF | own) as client:
            annotator = SimulatedAnnotator(client, pool)
            for slices, classes in rounds:
                if len(classes) > len(client.status().classes):
                    client.study.classes.change(AddClass(name=names[-1]), author=AUTHOR)
                for name, index in slices:
                    true = annotator.pictures(name)[index]
                    annotator.send(name, {index: true * (true <= len(classes))}, classes=classes)
                assert client.train(score=False).status == "DONE"
            cases = Evaluator(client, test, Path(folder, "test")).evaluate(distances=False).cases
    return {str(name): float(dice) for name, dice in pd.DataFrame(cases).groupby("class")["dice"].mean().items()}


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    pool, test = hold_out(pair(arguments.data / "images", arguments.data / "labels", arguments.classes.split(",")))
    rows = [
        {"seed": seed, "is_late": is_late} | dice_by_class(pool[:CASES], test, seed, is_late=is_late)
        for seed in range(SEEDS)
        for is_late in (True, False)
    ]
    table = pd.DataFrame(rows).round(4)
    table.to_csv(Path(__file__).parent / "results" / f"late-class-{arguments.data.name}.csv", index=False)
    print(table.drop(columns="seed").groupby("is_late").mean().round(3))


if __name__ == "__main__":
    main()
