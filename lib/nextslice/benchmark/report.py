"""`nextslice report`: one HTML page that needs no other file and no network."""

import math
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from nextslice.benchmark import plots
from nextslice.benchmark.comparison import ALPHA, Comparison, MeanOverSeeds
from nextslice.benchmark.conclusions import conclusions
from nextslice.benchmark.registry import experiment_for
from nextslice.benchmark.results import Results
from nextslice.durable import write_text
from nextslice.errors import UserError


def write_report(folder: Path, page: Path) -> str:
    """Write the report on a benchmark's output folder to `page`. Returns its conclusions as text."""
    results = Results(folder)
    study = results.study()
    experiment = experiment_for(study.settings.get("recipe"), source=f"{folder / 'study.json'}:")
    table = experiment.read_results(results)
    if table.empty:
        raise UserError(f"{folder} holds no finished run yet.")
    comparison = Comparison.of(table)
    ceilings = results.table("ceiling", "dice", "levelled_off")
    ceiling = float(ceilings["dice"].mean()) if len(ceilings) == len(study.folds) else None
    lines = conclusions(comparison, read_ground_truth=experiment.read_ground_truth)
    parts = experiment.report(results, table, comparison, ceiling)

    loader = ChoiceLoader([PackageLoader("nextslice", folder) for folder in ("benchmark", "offline/evaluation")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"number": _number, "p_value": _p_value}
    html = environment.get_template(experiment.template).render(
        study=study,
        conclusions=lines,
        comparison=comparison,
        leads=comparison.leads(),
        read_ground_truth=experiment.read_ground_truth,
        estimate=MeanOverSeeds.of,
        colours=plots.colours(comparison),
        ceiling=ceiling,
        levelled_off=bool(ceilings["levelled_off"].all()),
        alpha=ALPHA,
        curves=plots.curves(comparison, ceiling),
        **parts.values,
    )
    try:
        write_text(page, html)
    except OSError as error:
        raise UserError(f"{page} cannot be written: {error.strerror}.") from None
    return "\n".join([*lines, *parts.printed])


def _number(value: float, pattern: str = ".3f") -> str:
    return "n/a" if math.isnan(value) else format(value, pattern).replace("-", "−")


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else _number(p)
