"""How good a box would have been: a simulated one goes round each structure of an exact label, and SAM outlines it."""

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel

from nextslice.arrays import Array
from nextslice.images.masks.counting import dice
from nextslice.interaction.outline import Decode, Outliner, grid_for, resized
from nextslice.interaction.prompts import Prompt
from nextslice.interaction.simulated import numbered_structures, sloppy_box
from nextslice.strategies.effort import Effort, brushing

MAX_TRIED = 6
"""Of a label's structures, the largest."""


class BoxTrial(BaseModel, frozen=True):
    """One class on one exact label."""

    dice: float
    """Of the boxes' outlines against the label."""
    boxes: int
    outline_seconds: float
    """What the slice takes with the brush."""

    @property
    def box_seconds(self) -> float:
        return Effort(slices=1, boxes=self.boxes).seconds


def try_boxes(inside: Array, decode: Decode, rng: Generator) -> BoxTrial:
    """Box the structures that `inside` flags, on the picture that `decode` has."""
    shape = grid_for(inside.shape)
    islands, numbers = numbered_structures(inside)
    true = np.zeros(shape, bool)
    boxed = np.zeros(shape, bool)
    for number in numbers[:MAX_TRIED]:
        coverage = resized(islands == number, shape)
        on_grid = coverage >= min(0.5, float(coverage.max()))
        box = Prompt("box", sloppy_box(on_grid, rng))
        within = box.bounds.pixels
        boxed[within] |= Outliner(np.zeros(shape, bool), [box], None).by_sam(decode, None)[within] > 0
        true |= on_grid
    return BoxTrial(
        dice=dice(boxed, true),
        boxes=len(numbers),
        outline_seconds=(Effort(slices=1) + brushing(np.zeros_like(inside), inside)).seconds,
    )
