"""Sum up the published runs of the default settings: beside release 0.2.0, and beside `random`.

python benchmarks/defaults.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

from nextslice.benchmark.comparison import Comparison
from nextslice.benchmark.results import Results
from nextslice.strategies.registry import DEFAULT_STRATEGY

RESULTS = Path(__file__).parent / "results"


def summary(results: Results, released: pd.DataFrame) -> dict[str, float]:
    rows, classes, timings = (results.table(name, "strategy") for name in ("results", "classes", "timings"))
    last = rows["labelled_slices"].max()
    ours, by_class = (table.query("strategy == @DEFAULT_STRATEGY") for table in (rows, classes))
    dice = ours[ours["labelled_slices"] == last]["dice"]
    timings = timings.query("strategy == @DEFAULT_STRATEGY")
    seconds = (timings["train"] + timings["score"]).groupby(timings["round"]).median()
    theirs = released.groupby("labelled_slices")["round_seconds"].median()
    found = {
        "labels": last,
        "Dice": dice.mean(),
        "lowest seed": dice.min(),
        "highest seed": dice.max(),
        "worst class": by_class[by_class["labelled_slices"] == last].groupby("class")["dice"].mean().min(),
        "0.2.0": released[released["labelled_slices"] == last]["dice"].mean(),
        "first round, s": seconds.iloc[0],
        "0.2.0's first, s": theirs.iloc[0],
        "later round, s": seconds.iloc[1:].median(),
        "longest round, s": seconds.max(),
        "0.2.0's later, s": theirs.iloc[1:].median(),
    }
    if "random" in set(rows["strategy"]):
        curves = Comparison.of(rows).curves
        default, random = curves[DEFAULT_STRATEGY], curves["random"]
        both = min(curve.means["dice"].max() for curve in (default, random))
        found["random"] = random.final["dice"]
        for name, column in (("slices", "labelled_slices"), ("time", "simulated_seconds")):
            own, other = (curve.needed_for(both, column) or np.nan for curve in (default, random))
            found[f"share of random's {name}"] = own / other
    return found


def main() -> None:
    released = pd.read_csv(RESULTS / "released.csv")
    folders = {folder.name.removeprefix("default-"): folder for folder in sorted(RESULTS.glob("default-*"))}
    table = {name: summary(Results(folder), released[released["data"] == name]) for name, folder in folders.items()}
    print(pd.DataFrame(table).round(3).to_string())


if __name__ == "__main__":
    main()
