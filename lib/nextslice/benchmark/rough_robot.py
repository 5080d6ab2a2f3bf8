"""A simulated annotator's quick answers: Enter or a box on a slice, and a glance at each picture of a sheet.

What it takes for right, and how it errs, are assumptions. docs/benchmark.md lists them.
"""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.benchmark.robot import Robot
from nextslice.interaction.simulated import sloppy_box, structures
from nextslice.strategies.effort import TOUCHING, Effort, brushing

RIGHT_DICE = 0.85
"""A suggestion that is this good passes for right."""
FAINT_SHARE = 0.001
"""Of a picture. A smaller structure is borderline."""
BORDERLINE_ERRORS = 0.5
SLIPS = 0.02


def answer_roughly(
    robot: Robot, shown: Mask, true: Mask, boxed: set[int], rng: Generator, *, accepts: bool = True
) -> tuple[Mask, Effort]:
    """Return a slice as it is left, with its cost. The classes in `boxed` get boxes, and the others the brush.

    Args:
        accepts: Whether it goes on from the suggestion. Otherwise it boxes every structure on a blank slice.
    """
    effort = Effort(slices=1)
    mask = shown.copy() if accepts else np.zeros_like(shown)
    by_hand = np.isin(true, list(boxed), invert=True) & (true > 0)
    is_drawn = np.isin(mask, list(boxed), invert=True)
    effort += brushing(mask * is_drawn, true * by_hand)
    mask[is_drawn] = 0
    mask[by_hand] = true[by_hand]
    for value in sorted(boxed):
        wanted = true == value
        if _is_right(mask == value, wanted):
            continue
        if not wanted.any():
            mask[mask == value] = 0
            effort += Effort(clicks=1)
            continue
        corners: list[Array] = []
        for structure in sorted(structures(wanted), key=lambda each: _is_shown(each, mask == value)):
            if not _is_shown(structure, mask == value):  # the first box may have taken away one that was right
                corners.append(sloppy_box(structure, rng))
                mask = robot.boxed(mask, value, corners)
        false_islands = [each for each in structures(mask == value) if not (each & wanted).any()]
        for island in false_islands:
            mask[island] = 0
        effort += Effort(boxes=len(corners), clicks=len(false_islands))
    return mask, effort


def sees_structure(pictures: Mask, index: int, rng: Generator) -> bool:
    """Judge one slice at a glance. A faint structure is borderline, and so is the slice just past a structure's end."""
    share = np.mean(pictures[index] > 0)
    is_borderline = share < FAINT_SHARE and pictures[max(0, index - 1) : index + 2].any()
    errs = rng.random() < (BORDERLINE_ERRORS if is_borderline else SLIPS)
    return bool(share > 0) != errs


def _is_right(shown: Array, true: Array) -> bool:
    return bool(2 * np.count_nonzero(shown & true) >= RIGHT_DICE * (shown.sum() + true.sum()))


def _is_shown(structure: Array, shown: Array) -> bool:
    islands, _ = ndimage.label(shown, TOUCHING)
    return _is_right(shown & np.isin(islands, islands[structure]), structure)
