"""Figures for a report, each as a data URI."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nextslice.arrays import Array

INK, SOFT = "#1d242b", "#6b7480"
TRUTH, PREDICTED = "#35e08a", "#ff5fa8"
STYLE: dict[Any, object] = {
    "font.size": 9.5,
    "text.parse_math": False,  # a $ in a file's name is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": SOFT,
    "axes.titlesize": 10,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class TwoMasks:
    """One slice with two masks, all as rows and columns."""

    image: Array
    truth: Array
    predicted: Array
    aspect: float
    """A pixel's height over its width."""


def draw_outlines(axes: Axes, shown: TwoMasks, *, around: Array) -> None:
    """Draw a slice with the outlines of both masks, zoomed to what `around` flags and its surroundings."""
    axes.imshow(shown.image if shown.image.ndim == 3 else shown.image.astype(float), cmap="gray", aspect=shown.aspect)
    height, width = around.shape
    for mask, colour in ((shown.truth, TRUTH), (shown.predicted, PREDICTED)):
        for value in np.unique(mask[mask > 0]):
            padded = np.pad(mask == value, 1)
            axes.contour(range(-1, width + 1), range(-1, height + 1), padded, [0.5], colors=colour, linewidths=1)
    found = np.argwhere(around)
    centre = (found.min(axis=0) + found.max(axis=0)) / 2
    reach = max(24, 1.2 * np.ptp(found, axis=0).max())
    top, left = np.maximum(centre - reach, 0)
    bottom, right = np.minimum(centre + reach, (height - 1, width - 1))
    axes.set(xlim=(left - 0.5, right + 0.5), ylim=(bottom + 0.5, top - 0.5), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


@mpl.rc_context(STYLE)
def outlined(shown: TwoMasks) -> str:
    """One slice on which either mask has something."""
    figure = Figure(figsize=(2.6, 2.6), facecolor="black")
    draw_outlines(figure.add_axes((0, 0, 1, 1)), shown, around=(shown.truth > 0) | (shown.predicted > 0))
    return data_uri(figure, "png")


@mpl.rc_context(STYLE)
def dice_by_class(dice: Mapping[str, Sequence[float]]) -> str:
    """A row for each class, with a dot for each case."""
    figure = Figure(figsize=(9, 0.7 + 0.4 * len(dice)), layout="constrained")
    axes = figure.subplots()
    rng = np.random.default_rng(0)
    for row, values in enumerate(dice.values()):
        axes.scatter(values, row + rng.uniform(-0.2, 0.2, len(values)), s=18, color="#0072b2", alpha=0.6, linewidths=0)
    axes.set(xlim=(-0.02, 1.02), ylim=(len(dice) - 0.5, -0.5), xlabel="Dice of each case")
    axes.set_yticks(range(len(dice)), list(dice))
    axes.grid(axis="x", color="#e8ebee", linewidth=0.8)
    axes.set_axisbelow(True)
    return data_uri(figure, "svg")


def data_uri(figure: Figure, kind: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150)
    return f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
