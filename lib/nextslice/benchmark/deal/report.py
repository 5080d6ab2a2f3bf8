"""What the report of a DEAL benchmark holds."""

from collections.abc import Mapping

import matplotlib as mpl
from matplotlib.figure import Figure

from nextslice.arrays import Array
from nextslice.benchmark import plots
from nextslice.benchmark.comparison import Comparison
from nextslice.benchmark.deal.claims import claims
from nextslice.benchmark.results import Results

COLUMNS = {
    "frame": "Frame",
    "truth": "Ground truth",
    "cam": "CAM",
    "coarse": "Coarse",
    "standard": "Standard",
    "fine": "Fine",
}


def contents(results: Results, comparison: Comparison, ceiling: float | None) -> tuple[list[str], dict[str, object]]:
    """The verdict's lines, and what else the template needs."""
    table = results.table("start", "seed", "fold", "whole_field", "cam", "dice").drop_duplicates(["seed", "fold"])
    start = table[table["seed"].isin(comparison.seeds)].groupby("seed").mean(numeric_only=True)
    found = claims(comparison, ceiling=ceiling, whole_field=float(start["whole_field"].mean()))
    lines = [f"{claim.claim}: {'yes' if claim.holds else 'no'}. {claim.measured}" for claim in found]
    stored = results.figures().get("deal")
    return lines, {"claims": found, "start": start, "frames": _side_by_side(stored) if stored else None}


@mpl.rc_context(plots.STYLE)
def _side_by_side(arrays: Mapping[str, Array]) -> str:
    titles = arrays["titles"].tolist()
    figure = Figure(figsize=(0.5 + 1.6 * len(COLUMNS), 0.3 + 1.6 * len(titles)), layout="constrained")
    for row, line in enumerate(figure.subplots(len(titles), len(COLUMNS), squeeze=False)):
        line[0].set_ylabel(titles[row], fontsize=8)
        for axes, (kind, heading) in zip(line, COLUMNS.items(), strict=True):
            axes.imshow(arrays["frame"][row])
            if kind == "cam":
                axes.imshow(arrays[kind][row], cmap="turbo", vmin=0, vmax=255, alpha=0.55)
            elif kind != "frame" and (inside := arrays[kind][row] > 127).any():
                axes.contour(inside, [0.5], colors=plots.TRUTH if kind == "truth" else "#4dd2ff", linewidths=1.2)
            axes.set(xticks=[], yticks=[], title=heading if row == 0 else "")
            axes.spines[:].set_visible(False)
    return plots.data_uri(figure, "png")
