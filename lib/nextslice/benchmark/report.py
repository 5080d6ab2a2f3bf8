"""`nextslice report`: one HTML page that needs no other file and no network."""

import math
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from nextslice.benchmark import plots
from nextslice.benchmark.comparison import ALPHA, COLUMNS, Comparison, Estimate
from nextslice.benchmark.deal import report as deal
from nextslice.benchmark.estimate_error import estimate_error
from nextslice.benchmark.metrics import NAMES
from nextslice.benchmark.paper_table import paper_table
from nextslice.benchmark.results import Results
from nextslice.benchmark.verdict import verdict
from nextslice.durable import write_text
from nextslice.errors import UserError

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
STRATEGIES_A_FIGURE = 6


def write_report(folder: Path, page: Path) -> str:
    """Returns the verdict."""
    results = Results(folder)
    study = results.study()
    is_deal = str(study.settings["recipe"]).startswith("deal")
    table = results.table("results", *COLUMNS, *(["false_alarms"] if is_deal else [*NAMES, *OTHER_COLUMNS]))
    if table.empty:
        raise UserError(f"{folder} holds no finished run yet.")
    comparison = Comparison.of(table)
    ceilings = results.table("ceiling", "dice", "levelled_off")
    ceiling = float(ceilings["dice"].mean()) if len(ceilings) == len(study.folds) else None
    lines = verdict(comparison)
    claims, own = (
        deal.contents(results, comparison, ceiling) if is_deal else ([], _contents(results, table, comparison))
    )

    environment = Environment(loader=PackageLoader("nextslice.benchmark"), autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = _number
    html = environment.get_template("deal.html" if is_deal else "report.html").render(
        study=study,
        verdict=lines,
        comparison=comparison,
        leads=comparison.leads(),
        estimate=Estimate.of,
        colours=plots.colours(comparison),
        ceiling=ceiling,
        levelled_off=bool(ceilings["levelled_off"].all()),
        alpha=ALPHA,
        curves=plots.curves(comparison, ceiling),
        **own,
    )
    try:
        write_text(page, html)
    except OSError as error:
        raise UserError(f"{page} cannot be written: {error.strerror}.") from None
    return "\n".join(lines + claims)


def _contents(results: Results, table: pd.DataFrame, comparison: Comparison) -> dict[str, object]:
    stored = results.figures()
    figures = [(name, stored[name]) for name in comparison.curves if name in stored]
    drawn = [(name, arrays) for name, arrays in figures if len(arrays["titles"])]
    return {
        "metrics": dict(zip(NAMES, TITLES, strict=True)),
        "foresight": estimate_error(table).to_dict("index"),
        "paper": paper_table(results.table("slices", "strategy", "case", "slice", *NAMES), comparison.baseline),
        "embeddings": {name: plots.embedding(arrays) for name, arrays in figures if "points" in arrays},
        "contours": [
            plots.contours(dict(drawn[first : first + STRATEGIES_A_FIGURE]))
            for first in range(0, len(drawn), STRATEGIES_A_FIGURE)
        ],
    }


def _number(value: float, pattern: str = ".3f") -> str:
    return "n/a" if math.isnan(value) else format(value, pattern).replace("-", "−")
