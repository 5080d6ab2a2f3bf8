"""Tabulate the published runs: held-out Dice after so many simulated minutes, for each set and way of working.

python benchmarks/minutes.py

A run's Dice between two rounds is interpolated. There is no figure past its last round.
"""

from pathlib import Path

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"
WAYS = ("minutes", "exact", "alone", "plain")
MINUTES = np.array([2, 3, 4, 5, 6, 10, 20])


def main() -> None:
    table = {}
    for way in WAYS:
        for folder in RESULTS.glob(f"{way}-*"):
            images = folder.name.removeprefix(f"{way}-")
            for strategy, rows in pd.read_csv(folder / "results.csv").groupby("strategy"):
                curve = rows.groupby("round")[["simulated_seconds", "dice"]].mean()
                dice = np.interp(MINUTES * 60, curve["simulated_seconds"], curve["dice"], left=np.nan, right=np.nan)
                table[images, way, strategy] = dice
    print(pd.DataFrame(table, index=MINUTES).T.sort_index().round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
