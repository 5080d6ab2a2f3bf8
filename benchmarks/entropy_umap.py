"""Set the published runs of the Entropy-UMAP protocol beside the paper's figures, and draw their curves.

    python benchmarks/entropy_umap.py

Dice is the mean over held-out slices, where empty against empty scores 1, as the paper seems to have it.
"""

from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nextslice.benchmark import plots
from nextslice.benchmark.comparison import Comparison, MeanOverSeeds
from nextslice.benchmark.results import Results
from nextslice.benchmark.standard.paper_table import paper_table
from nextslice.offline.evaluation import pictures
from nextslice.offline.evaluation.metrics import NAMES

HERE = Path(__file__).parent
STUDIES = {"paper-prostate": "Prostate, split by slice", "paper-heart-by-patient": "Heart, split by patient"}
PUBLISHED_PROSTATE = {
    **{"random": 0.770, "entropy": 0.791, "pca": 0.786, "umap": 0.794, "entropy-umap": 0.815},
    **{"entropy-random": 0.756, "entropy-pca": 0.804, "umap-entropy": 0.744, "pca-entropy": 0.810},
    **{"random-entropy": 0.766, "coreset": 0.807},
}


def by_slice(results: Results) -> Comparison:
    table = results.table("results")
    return Comparison.of(table.assign(volume_dice=table["dice"], dice=table["slice_dice"]))


def print_seeds(comparison: Comparison) -> None:
    random, leads = comparison.curves["random"], comparison.leads()
    for name, curve in comparison.curves.items():
        final, lead = MeanOverSeeds.of(curve.final_dice), MeanOverSeeds.of(curve.final_dice - random.final_dice)
        line = f"  {name}: {final.mean:.3f} ± {final.margin:.3f}, lead {lead.mean:+.3f} ± {lead.margin:.3f}"
        line += f"; foreground {curve.final['slice_dice_foreground']:.3f}; volumes {curve.final['volume_dice']:.3f}"
        if name in leads:
            line += (
                f"; AUBC {leads[name].estimate.mean:+.3f} ± {leads[name].estimate.margin:.3f}, p {leads[name].p:.2f}"
            )
        print(f"{line}; labels to random's best Dice: {curve.needed_for(random.means['dice'].max()) or 'more'}")


def print_single_runs(results: Results) -> None:
    cells = paper_table(results.table("slices", "strategy", "case", "slice", *NAMES), "random")
    table = pd.DataFrame({name: {key: cell.value for key, cell in row.items()} for name, row in cells.items()}).T
    table = table.assign(p=[row["dice"].p for row in cells.values()], published=pd.Series(PUBLISHED_PROSTATE))
    print(table.sort_values("published", ascending=False).round(3).to_string())
    print(f"Rank correlation with the paper's Dice: {table['dice'].corr(table['published'], method='spearman'):.2f}")


@mpl.rc_context(pictures.STYLE)
def main() -> None:
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 2), STUDIES.items(), strict=True):
        results = Results(HERE / "results" / name)
        ceiling = results.table("ceiling")["slice_dice"].mean()
        print(f"{title}; all of the pool gives {ceiling:.3f}")
        print_seeds(comparison := by_slice(results))
        plots.learning_curves(axes, comparison, ceiling)
        axes.set(title=title, xlabel="Labelled slices", ylabel="Held-out Dice, by slice")
        axes.legend(loc="lower right")
    figure.savefig(HERE.parent / "docs" / "img" / "entropy-umap.png", dpi=130)
    print_single_runs(Results(HERE / "results" / "paper-prostate-all"))


if __name__ == "__main__":
    main()
