"""Draw the README's learning curves from the published results.

python benchmarks/curves.py
"""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from nextslice.benchmark import plots
from nextslice.benchmark.comparison import Comparison
from nextslice.benchmark.results import Results
from nextslice.offline.evaluation import pictures

HERE = Path(__file__).parent
LOWEST = {"heart": 0.7, "hippocampus": 0.75}


@mpl.rc_context(pictures.STYLE)
def main() -> None:
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, (name, lowest) in zip(figure.subplots(1, 2), LOWEST.items(), strict=True):
        results = Results(HERE / "results" / name)
        ceiling = results.table("ceiling")["dice"].mean()
        plots.learning_curves(axes, Comparison.of(results.table("results")), ceiling)
        axes.set(title=name.capitalize(), xlabel="Labelled slices", ylim=(lowest, ceiling + 0.01))
        axes.legend(loc="lower right")
    figure.savefig(HERE.parent / "docs" / "img" / "curves.png", dpi=130)


if __name__ == "__main__":
    main()
