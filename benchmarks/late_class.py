"""Whether a class that is added later is learnt as well as one that was there from the start.

    python benchmarks/late_class.py DATA/openkbp_neck brainstem,cord,rightparotid,leftparotid,mandible

The last class is the late one. Both studies have 32 exact labels in three rounds, of which the same 16 say where it
is. In the late study the other 16 come first, and say nothing about it, though many show it. In the other study they
are slices without it, and all 32 are mixed. Dice is on the held-out cases, for each of 3 seeds.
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
EXAMPLES = 16
CONF = {"auto_train": False, "predict_ahead": False, "validation": False, "threads": 1}
Slices = list[tuple[str, int]]


def batches(pool: Sequence[Case], late: int, seed: int, *, is_late: bool) -> list[Slices]:
    """Return each round's slices."""
    rng = np.random.default_rng(seed)
    present = {(case.name, index): values for case in pool for index, values in enumerate(case.present) if values}

    def drawn(slices: Slices, count: int) -> Slices:
        return [slices[row] for row in rng.permutation(len(slices))[:count]]

    examples = drawn([at for at, values in present.items() if late in values], EXAMPLES)
    others = [at for at, values in present.items() if at not in examples and (is_late or late not in values)]
    slices = drawn(others, EXAMPLES) + examples
    slices = slices if is_late else drawn(slices, len(slices))
    return [slices[:EXAMPLES], slices[EXAMPLES : 3 * EXAMPLES // 2], slices[3 * EXAMPLES // 2 :]]


def dice_by_class(pool: Sequence[Case], test: Sequence[Case], seed: int, *, is_late: bool) -> dict[str, float]:
    names = pool[0].classes
    with tempfile.TemporaryDirectory() as folder:
        own = {"labels": ",".join(names[:-1] if is_late else names), "seed": seed, "state_dir": Path(folder, "state")}
        with ReplayClient(lay_out(pool, Path(folder, "pool")), CONF | own) as client:
            for number, batch in enumerate(batches(pool, len(names), seed, is_late=is_late)):
                if is_late and number == 1:
                    client.study.classes.change(AddClass(name=names[-1]), author=AUTHOR)
                annotator = SimulatedAnnotator(client, pool)
                for name, index in batch:
                    true = annotator.pictures(name)[index]
                    annotator.send(name, {index: true * (true <= len(client.study.classes.current.ids))})
                assert client.train(score=False).status == "DONE"
            cases = Evaluator(client, test, Path(folder, "test")).evaluate(distances=False).cases
    return {str(name): float(dice) for name, dice in pd.DataFrame(cases).groupby("class")["dice"].mean().items()}


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    pool, test = hold_out(pair(arguments.data / "images", arguments.data / "labels", arguments.classes.split(",")))
    rows = [
        {"seed": seed, "is_late": is_late} | dice_by_class(pool, test, seed, is_late=is_late)
        for seed in range(SEEDS)
        for is_late in (True, False)
    ]
    table = pd.DataFrame(rows).round(4)
    table.to_csv(Path(__file__).parent / "results" / f"late-class-{arguments.data.name}.csv", index=False)
    print(table.drop(columns="seed").groupby("is_late").mean().round(3))


if __name__ == "__main__":
    main()
