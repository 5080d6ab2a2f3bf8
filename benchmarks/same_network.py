"""Release 0.2.0 beside this checkout, with the same plain U-Net and the same labels: a round's seconds, and Dice.

    git worktree add ../released f0f508e
    python benchmarks/same_network.py DATA/msd_heart atrium --checkout ../released

Both are real servers on one thread, and take turns. Dice is on validation patients; no test patient is read.
To measure as on a CPU without bfloat16, set ATEN_CPU_CAPABILITY=avx2 and ONEDNN_MAX_CPU_ISA=AVX2.
"""

import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import pandas as pd
from bench_pool import pool_cases
from networks import ROUNDS, labelled_rows
from options import parser_for
from released import serving

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import Case
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.splits import hold_out

MAX_CASES = 80
HERE = Path(__file__).parents[1]


def run(checkout: Path, pool: Sequence[Case], validation: Sequence[Case], seed: int) -> dict[str, float]:
    places, rows = [(case.name, index) for case in pool for index in case.slices], labelled_rows(pool, seed)
    conf = {"network": "unet", "max_size": 128, "steps": 200} if checkout == HERE else {}
    timings = []
    with serving(checkout, pool, conf | {"seed": seed}) as client, tempfile.TemporaryDirectory() as folder:
        annotator = SimulatedAnnotator(client, pool, loads_prediction=False)
        for first, stop in pairwise((0, *ROUNDS)):
            for name, index in (places[row] for row in rows[first:stop]):
                annotator.label(name, [index])
            timings.append(client.call("POST", "/train/segmentation?run_sync=true").json()["timings"])
        dice = Evaluator(client, validation, Path(folder)).dice()
    warm = pd.DataFrame(timings[1:])
    return {"dice": dice, "training": warm["train"].mean(), "the rest": warm.drop(columns="train").sum(axis=1).mean()}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--checkout", type=Path, required=True, help="of release 0.2.0")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    pool, validation = hold_out(pool_cases(arguments.data, arguments.classes)[:MAX_CASES], 1 / 4)
    table = pd.DataFrame(
        {"release": release, "seed": seed} | run(checkout, pool, validation, seed)
        for seed in range(arguments.seeds)
        for release, checkout in (("0.2.0", arguments.checkout), ("this", HERE))
    )
    print(table.round(4).to_string(index=False))
    print(table.drop(columns="seed").groupby("release").mean().round(4).to_string())


if __name__ == "__main__":
    main()
