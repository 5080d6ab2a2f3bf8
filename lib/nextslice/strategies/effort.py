"""One model of the seconds that labelling takes. It is an assumption, not a measurement of people.

docs/benchmark.md gives its sources. Strategies weigh slices by it, and the simulated annotator is timed by it.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array

SECONDS_TO_LOOK = 1.0
SECONDS_AN_ACTION = 2.0
"""A click, a key, or the start of a stroke, with the decision to make it."""
ACTIONS_A_BOX = 2
PIXELS_A_SECOND = 15.0
"""The speed of tracing a contour."""
USUAL_SIDE = 256
"""A larger slice is traced as if it had this many pixels a side, since it is shown no larger."""
TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Effort:
    """What a person does to some slices."""

    slices: int = 0
    """Each is looked at, and answered with one key."""
    clicks: int = 0
    strokes: int = 0
    path: float = 0
    """The added path length: the contour that is drawn by hand, in pixels."""
    boxes: int = 0
    glances: int = 0
    """The pictures that are judged on a sheet."""

    @property
    def seconds(self) -> float:
        actions = self.slices + self.clicks + self.strokes + ACTIONS_A_BOX * self.boxes
        looks = self.slices + self.glances
        return SECONDS_TO_LOOK * looks + SECONDS_AN_ACTION * actions + self.path / PIXELS_A_SECOND

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(*(one + two for one, two in zip(astuple(self), astuple(other), strict=True)))


def shrinkage(shape: Sequence[int]) -> float:
    """Return how many of a slice's pixels count as one."""
    return max(1, max(shape) / USUAL_SIDE)


def contour(mask: Array) -> Array:
    """Return the pixels of a boolean mask that face the outside."""
    return mask & ~ndimage.binary_erosion(mask, border_value=1)


def brushing(shown: Array, true: Array) -> Effort:
    """Return the work of correcting a slice's mask by hand.

    The true contour is traced wherever it lies more than a pixel from the shown one. That takes one stroke for each
    structure, and one more removes each false island.
    """
    effort, scale = Effort(), shrinkage(true.shape)
    for value in np.union1d(shown[shown > 0], true[true > 0]):
        ours, theirs = shown == value, true == value
        added = contour(theirs) & ~ndimage.maximum_filter(contour(ours), 2 * round(scale) + 1)
        structures, (islands, count) = ndimage.label(theirs, TOUCHING)[0], ndimage.label(ours, TOUCHING)
        strokes = len(np.unique(structures[added])) + count - np.count_nonzero(np.unique(islands[theirs]))
        effort += Effort(strokes=int(strokes), path=float(added.sum() / scale))
    return effort
