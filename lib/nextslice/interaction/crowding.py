"""The region of a crowded slice that is worth labelling. A few dozen nuclei teach nearly as much as hundreds."""

import math

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.images.region import Region
from nextslice.strategies.effort import brushing

CROWDED_SECONDS = 90
"""A slice is asked for whole unless drawing one of its classes would take longer than this."""
REGION_SECONDS = 45
MIN_SIDE = 32
FEW_EDGES = 20
"""Each structure adds one edge at least. A class with fewer is not worth measuring."""
SHRINK = 0.85


def seconds_to_draw(mask: Mask) -> float:
    """Return what a mask's costliest class takes to draw from nothing, or 0 if that is plainly little."""
    edges = np.bincount(mask[1:][mask[1:] != mask[:-1]], minlength=2)[1:]
    longest = [value for value in np.argsort(-edges)[:2] + 1 if edges[value - 1] >= FEW_EDGES]
    return max((brushing(np.zeros(mask.shape, bool), mask == value).seconds for value in longest), default=0)


def best_region(worth: Array, seconds: float, predicted: Mask | None = None) -> Region:
    """Return the region with the most `worth` that takes about `REGION_SECONDS` of the slice's `seconds`."""
    side = math.sqrt(worth.size * REGION_SECONDS / seconds)
    while True:
        rows, columns = (min(whole, max(MIN_SIDE, round(side))) for whole in worth.shape)
        totals = ndimage.uniform_filter(worth.astype(np.float32), (rows, columns))
        inside = totals[rows // 2 :, columns // 2 :][: worth.shape[0] - rows + 1, : worth.shape[1] - columns + 1]
        top, left = map(int, np.unravel_index(inside.argmax(), inside.shape))
        region = Region(top, top + rows, left, left + columns)
        is_in = np.zeros(worth.shape, bool)
        is_in[region.pixels] = True
        if predicted is None or side <= MIN_SIDE or seconds_to_draw(predicted * is_in) <= CROWDED_SECONDS:
            return region
        side *= SHRINK
