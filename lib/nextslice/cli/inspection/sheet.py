"""A contact sheet: one slice of each case as annotators would see it, with its mask's outlines."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nextslice.cli.inspection.survey import Survey
from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Pixels
from nextslice.labels.classes import ClassList

MAX_CASES, COLUMNS, INCHES = 24, 6, 2.4
TITLE_LENGTH = 34
MAX_NAMED_CLASSES = 12


def write_sheet(survey: Survey, path: Path) -> None:
    """Draw some cases from all over the survey into a PNG file."""
    chosen = survey.found[:: math.ceil(len(survey.found) / MAX_CASES)]
    classes, columns = ClassList.of(survey.legend.names).classes, min(COLUMNS, len(chosen))
    rows = math.ceil(len(chosen) / columns)
    figure, drawn = Figure((max(2, columns) * INCHES, rows * INCHES + 0.6), layout="constrained"), set[int]()
    for place, found in enumerate(chosen, 1):
        case, axes = found.case, figure.add_subplot(rows, columns, place)
        across_mm, down_mm = case.volume.slicing.spacing_mm
        shades = Pixels(case.volume, case.read().voxels, case.display).shades(found.slice)
        axes.imshow(shades, cmap="gray", vmin=0, vmax=255, aspect=down_mm / across_mm)
        mask = np.pad(stack.as_pictures(case.volume, found.plane), 1)
        for number in np.unique(mask[mask > 0]).tolist():
            places = (np.arange(length) - 1 for length in mask.shape[::-1])
            axes.contour(*places, mask == number, [0.5], colors=classes[number - 1].colour, linewidths=1)
            drawn.add(number)
        title = case.display.title[-TITLE_LENGTH:] + (f"\nslice {found.slice}" if case.volume.slices > 1 else "")
        axes.set_title(title, fontsize=8, parse_math=False)
        axes.set_axis_off()
    if named := [classes[number - 1] for number in sorted(drawn)[:MAX_NAMED_CLASSES]]:
        lines = [Line2D([], [], color=each.colour, label=each.name.replace("$", r"\$")) for each in named]
        figure.legend(handles=lines, loc="outside lower center", ncols=max(2, columns), frameon=False)
    figure.savefig(path, format="png", dpi=100)
