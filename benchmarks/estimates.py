"""Judge the Dice estimate and the advice by benchmarks' output folders, one for each data set.

python benchmarks/estimates.py FOLDER... [--strategy entropy-cover]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from nextslice.benchmark.results import Results
from nextslice.benchmark.standard.estimate_error import errors, estimate_error
from nextslice.strategies.registry import DEFAULT_STRATEGY

MAX_ERROR, MAX_TOO_HIGH, HELD, FIRST_BY, MAX_FORGONE = 0.05, 0.15, (0.7, 0.9), 32, 0.02
HEADINGS = {
    "rounds": "Rounds with an estimate",
    "error": "Mean absolute error",
    "bias": "Bias",
    "too_high": "Most too high",
    "held": "Share in the 80% range",
    "width": "Width of the range",
    "first_at": "Labels to the first estimate, at most",
    "stops": "Runs told to stop",
    "stop_at": "At labels",
    "doubled": "Of them, run to twice that",
    "forgone": "Most Dice gained by then",
}


def markdown(table: pd.DataFrame, title: str) -> str:
    table = table[[column for column in HEADINGS if column in table]]
    rows = [[title, *(HEADINGS[column] for column in table)], ["---"] * (1 + len(table.columns))]
    rows += [[name, *("" if pd.isna(x) else f"{round(x, 3):g}" for x in row)] for name, row in table.iterrows()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def verdicts(sets: pd.DataFrame) -> list[str]:
    def line(target: str, is_met: pd.Series) -> str:
        missed = ", ".join(is_met.index[~is_met])
        return f"- {target}: {'not measured' if is_met.empty else f'MISSED on {missed}' if missed else 'met'}"

    counted = sets.dropna(subset="held")
    held = pd.Series({"all sets": np.average(counted["held"], weights=counted["rounds"])} if len(counted) else {})
    return [
        line(f"Mean absolute error at most {MAX_ERROR}", sets["error"] <= MAX_ERROR),
        line(f"Never more than {MAX_TOO_HIGH} too high", sets["too_high"].dropna() <= MAX_TOO_HIGH),
        line("The range holds in 70 to 90% of rounds" + "".join(map(" ({:.0%})".format, held)), held.between(*HELD)),
        line(f"A number by {FIRST_BY} labels", sets["first_at"] <= FIRST_BY),
        line(f"Twice the labels gain at most {MAX_FORGONE} after a stop", sets["forgone"].dropna() <= MAX_FORGONE),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--strategy", default=DEFAULT_STRATEGY)
    options = parser.parse_args()
    sets, classes = {}, []
    for folder in options.folders:
        results, by_class = (Results(folder).table(name, "strategy", "dice") for name in ("results", "classes"))
        if options.strategy not in set(results["strategy"]):
            parser.error(f"{folder} holds no run of {options.strategy}.")
        sets[folder.name] = estimate_error(results).reindex([options.strategy]).iloc[0]
        if len(by_class) and by_class["class"].nunique() > 1:
            own = errors(by_class[by_class["strategy"] == options.strategy], "class")
            classes.append(own.rename(index=f"{folder.name}: {{}}".format))
    table = pd.DataFrame(sets).T
    print(markdown(table, "Set"), *([markdown(pd.concat(classes), "Class")] if classes else []), sep="\n")
    print(*verdicts(table), sep="\n")


if __name__ == "__main__":
    main()
