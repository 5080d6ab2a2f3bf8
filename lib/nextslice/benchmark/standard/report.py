"""The tables and figures of a standard benchmark's report."""

import pandas as pd

from nextslice.benchmark import plots
from nextslice.benchmark.comparison import Comparison
from nextslice.benchmark.experiment import ReportParts
from nextslice.benchmark.results import Results
from nextslice.benchmark.standard.estimate_error import estimate_error
from nextslice.benchmark.standard.minutes import Minutes
from nextslice.benchmark.standard.paper_table import paper_table
from nextslice.offline.evaluation.metrics import NAMES

TITLES = (
    "Dice",
    "Precision",
    "Sensitivity",
    "Volumetric similarity",
    "Mean surface, mm",
    "Average Hausdorff, mm",
    "HD95, mm",
)
OTHER_COLUMNS = ("misses", "false_alarms", "slice_dice", "slice_dice_foreground", "foreground_slices", "volumes_opened")
STRATEGIES_PER_FIGURE = 6


def read_results(results: Results) -> pd.DataFrame:
    return results.whole_runs(*NAMES, *OTHER_COLUMNS)


def parts(results: Results, table: pd.DataFrame, comparison: Comparison, ceiling: float | None) -> ReportParts:
    stored = results.figures()
    figures = [(name, stored[name]) for name in comparison.curves if name in stored]
    drawn = [(name, arrays) for name, arrays in figures if len(arrays["titles"])]
    minutes = Minutes.of(comparison)
    return ReportParts(
        {
            "minutes": minutes and minutes.in_words(),
            "by_minutes": minutes and plots.by_minutes(comparison),
            "metrics": dict(zip(NAMES, TITLES, strict=True)),
            "estimate_errors": estimate_error(table).to_dict("index"),
            "paper": paper_table(results.table("slices", "strategy", "case", "slice", *NAMES), comparison.baseline),
            "embeddings": {name: plots.embedding(arrays) for name, arrays in figures if "points" in arrays},
            "contours": [
                plots.contours(dict(drawn[first : first + STRATEGIES_PER_FIGURE]))
                for first in range(0, len(drawn), STRATEGIES_PER_FIGURE)
            ],
        },
        printed=minutes.in_words() if minutes else [],
    )
