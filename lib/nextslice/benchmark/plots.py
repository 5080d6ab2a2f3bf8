"""The report's figures, each as a data URI."""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nextslice.arrays import Array
from nextslice.benchmark.comparison import Comparison, MeanOverSeeds
from nextslice.offline.evaluation.pictures import INK, SOFT, STYLE, TwoMasks, data_uri, draw_outlines
from nextslice.strategies.effort import Effort

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b5ea7")
"""Okabe and Ito's, which colour-blind readers can tell apart, and a purple."""
DASHES = ("-", "--", ":")
CLUSTER_COLOURS = np.concatenate([mpl.colormaps["tab10"](np.arange(10)), mpl.colormaps["tab20b"](np.arange(0, 20, 2))])


def colours(comparison: Comparison) -> dict[str, tuple[str, str]]:
    """Each strategy's colour and dashes. The baseline is black."""
    others = sorted(comparison.curves.keys() - {comparison.baseline})
    styles = {
        name: (COLOURS[n % len(COLOURS)], DASHES[n // len(COLOURS) % len(DASHES)]) for n, name in enumerate(others)
    }
    return styles | {comparison.baseline: (INK, "-")}


def learning_curves(axes: Axes, comparison: Comparison, ceiling: float | None) -> None:
    styles = colours(comparison)
    for name, curve in comparison.curves.items():
        _band(axes, curve.slices, curve.dice, styles[name], label=name)
        if len(beyond := curve.means.iloc[len(curve.slices) - 1 :]) > 1:
            axes.plot(beyond["labelled_slices"], beyond["dice"], color=styles[name][0], linewidth=0.8)
    if ceiling is not None:
        axes.axhline(ceiling, color=SOFT, linestyle=(0, (4, 3)), linewidth=1, label="all of the pool")
    axes.set(ylabel="Held-out Dice", ylim=(max(-0.02, axes.get_ylim()[0]), min(1.02, axes.get_ylim()[1])))


@mpl.rc_context(STYLE)
def curves(comparison: Comparison, ceiling: float | None) -> str:
    figure = Figure(figsize=(10.5, 4.2), layout="constrained")
    absolute, relative = figure.subplots(1, 2)
    learning_curves(absolute, comparison, ceiling)
    styles, baseline = colours(comparison), comparison.curves[comparison.baseline]
    for name, curve in comparison.curves.items():
        _band(relative, curve.slices, 100 * (curve.dice - baseline.dice), styles[name])
    relative.set(ylabel=f"Points of Dice above {comparison.baseline}, same seed")
    for axes in (absolute, relative):
        axes.set(xlabel="Labelled slices")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(color="#e8ebee", linewidth=0.8)
    figure.legend(loc="outside right upper")
    return data_uri(figure, "svg")


@mpl.rc_context(STYLE)
def by_minutes(comparison: Comparison) -> str:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.subplots()
    styles = colours(comparison)
    for name, curve in comparison.curves.items():
        means = curve.means.iloc[: len(curve.slices)]
        minutes = means["simulated_seconds"].to_numpy() / 60
        _band(axes, minutes, curve.dice, styles[name], label=name)
        if "boxes" in means and means["boxes"].any():
            slower = minutes + means["boxes"] * Effort(boxes=1).seconds / 60
            axes.plot(slower, means["dice"], ":", color=styles[name][0], label="if a box takes twice as long")
    axes.set(xlabel="Simulated minutes", ylabel="Held-out Dice", xlim=(0, None))
    axes.set(ylim=(max(-0.02, axes.get_ylim()[0]), min(1.02, axes.get_ylim()[1])))
    axes.grid(color="#e8ebee", linewidth=0.8)
    figure.legend(loc="outside right upper")
    return data_uri(figure, "svg")


@mpl.rc_context(STYLE)
def embedding(arrays: Mapping[str, Array]) -> str:
    figure = Figure(figsize=(5, 4.6), layout="constrained")
    axes, points = figure.subplots(), arrays["points"]
    size = float(np.clip(6000 / len(points), 2, 14))
    held_out, picks = arrays["held_out"], points[arrays["picked"]]
    axes.scatter(
        points[:, 0],
        points[:, 1],
        c=CLUSTER_COLOURS[arrays["clusters"] % len(CLUSTER_COLOURS)],
        s=size,
        alpha=0.5,
        linewidths=0,
    )
    axes.scatter(
        held_out[:, 0], held_out[:, 1], marker="+", s=12, color=INK, linewidths=0.5, alpha=0.7, label="held-out slices"
    )
    axes.scatter(picks[:, 0], picks[:, 1], marker="*", s=170, color="#ffd43b", edgecolors=INK, label="picks")
    axes.set_axis_off()
    figure.legend(loc="outside lower center", ncols=2)
    return data_uri(figure, "png")


@mpl.rc_context(STYLE)
def contours(runs: Mapping[str, Mapping[str, Array]]) -> str:
    """A column for each strategy, and a row for each held-out slice."""
    first = next(iter(runs.values()))
    titles = first["titles"].tolist()
    figure = Figure(figsize=(0.3 + 1.8 * len(runs), 0.3 + 2 * len(titles)), layout="constrained")
    grid = figure.subplots(len(titles), len(runs), squeeze=False)
    for row, title in enumerate(titles):
        grid[row, 0].set_ylabel(title.replace(", slice", "\nslice"), fontsize=8)
        for axes, (name, arrays) in zip(grid[row], runs.items(), strict=True):
            image, truth, predicted = (arrays[f"{kind}_{row}"] for kind in ("image", "truth", "predicted"))
            shown = TwoMasks(image, truth, predicted, float(arrays[f"aspect_{row}"]))
            draw_outlines(axes, shown, around=first[f"truth_{row}"])
            axes.set(title=name if row == 0 else "")
    return data_uri(figure, "png")


def _band(axes: Axes, slices: Array, values: Array, style: Sequence[str], label: str | None = None) -> None:
    estimates = [MeanOverSeeds.of(column) for column in values.T]
    mean, margin = np.array([(estimate.mean, estimate.margin) for estimate in estimates]).T
    axes.fill_between(slices, mean - margin, mean + margin, color=style[0], alpha=0.1, linewidth=0)
    axes.plot(
        slices, mean, color=style[0], linestyle=style[1], marker="o" if len(slices) < 15 else "", ms=3, label=label
    )
