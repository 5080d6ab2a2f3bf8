"""How large a class's structures are in a study, going by its labels."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array
from nextslice.interaction.outline import GUESSED_SHARE

FEW_LABELS = 3
"""Fewer than this may all show a structure's tip, so they can raise the guess but not lower it."""


def island_share(inside: Array) -> float:
    """Return the share of a slice that a typical island covers. Each counts by its area, so specks hardly do."""
    areas = np.bincount(ndimage.label(inside)[0][inside])
    return float(np.average(areas, weights=areas) / inside.size)


def usual_share(shares: Sequence[float]) -> float | None:
    """Return the share of a slice that one structure seldom exceeds, given `island_share` of some labels."""
    if not shares:
        return None
    if len(shares) < FEW_LABELS:
        return max(*shares, GUESSED_SHARE)
    return float(np.quantile(shares, 0.75))
