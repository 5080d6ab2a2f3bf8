"""What the report of a DEAL benchmark holds."""

from collections.abc import Mapping

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nextslice.arrays import Array
from nextslice.benchmark.comparison import Comparison
from nextslice.benchmark.deal.claims import claims
from nextslice.benchmark.deal.variants import MASKS_ONLY, SERVED, VARIANTS, WITHOUT_CAMS
from nextslice.benchmark.experiment import ReportParts
from nextslice.benchmark.results import Results
from nextslice.offline.evaluation import pictures

COLUMNS = {
    "frame": "Frame",
    "truth": "Ground truth",
    "cam": "CAM",
    "coarse": "Coarse",
    "standard": "Standard",
    "fine": "Fine",
}


def read_results(results: Results) -> pd.DataFrame:
    """Read `results.csv`. Release 0.2.0 wrote zeros there for a model that did not exist yet."""
    table = results.whole_runs("false_alarms")
    has_no_model = (table["strategy"] == MASKS_ONLY) & (table["round"] == 0)
    return table.assign(**{name: table[name].mask(has_no_model) for name in ("dice", "false_alarms")})


def parts(results: Results, table: pd.DataFrame, comparison: Comparison, ceiling: float | None) -> ReportParts:
    measures = ["whole_field", "cam", "dice"]
    starts = results.table("start", "seed", "fold", *measures).drop_duplicates(["seed", "fold"])
    start = starts.groupby("seed")[measures].mean().reindex(comparison.seeds).astype(float)
    found = claims(comparison, ceiling=ceiling, whole_field=float(start["whole_field"].mean()))
    descriptions = {name: VARIANTS[name].description for name in comparison.curves if name in VARIANTS}
    stored = results.figures().get("deal")
    frames = _side_by_side(stored) if stored else None
    return ReportParts(
        {"claims": found, "start": start, "descriptions": descriptions, "frames": frames},
        [
            *(f"{name}: {descriptions[name]}" for name in (SERVED, *WITHOUT_CAMS) if name in descriptions),
            *(f"{claim.claim}: {'yes' if claim.holds else 'no'}. {claim.measured}" for claim in found),
        ],
    )


@mpl.rc_context(pictures.STYLE)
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
                axes.contour(inside, [0.5], colors=pictures.TRUTH if kind == "truth" else "#4dd2ff", linewidths=1.2)
            axes.set(xticks=[], yticks=[], title=heading if row == 0 else "")
            axes.spines[:].set_visible(False)
    return pictures.data_uri(figure, "png")
