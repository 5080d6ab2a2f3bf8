"""Tell whether a mask stops in the middle of its structure.

A structure that really ends has grown thinner by its last slice, or the next slice looks different there.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import distance_transform_edt

from nextslice.arrays import Array

BLUNT_SHARE = 0.8
"""An end is blunt if its slice has this share of the mask's largest area."""
MIN_CORRELATION = 0.3
"""Two slices look alike around an outline from this correlation on."""
MARGIN_SHARE = 0.4
"""The margin that is compared with an outline, as a share of its radius. That doubles a disc's area."""
MIN_MARGIN_PIXELS = 2


def stops_abruptly(drawn: Array, read_image: Callable[[], Array]) -> bool:
    """Return whether a run of drawn slices ends at nearly full size, where the image goes on as before.

    Args:
        drawn: (slices, rows, columns), true wherever any class is. One class may well end where another begins.
        read_image: Gives (slices, channels, rows, columns). Few masks have a blunt end, and only those call it.
    """
    ends = _blunt_ends(drawn.sum(axis=(1, 2)))
    if not ends:
        return False
    image = read_image()
    return any(_looks_alike(image[last], image[blank], drawn[last]) for last, blank in ends)


def _blunt_ends(areas: Array) -> list[tuple[int, int]]:
    """Return each large slice with a blank one next to it."""
    large = np.flatnonzero((areas > 0) & (areas >= BLUNT_SHARE * areas.max())).tolist()
    return [
        (index, neighbour)
        for index in large
        for neighbour in (index - 1, index + 1)
        if 0 <= neighbour < len(areas) and areas[neighbour] == 0
    ]


def _looks_alike(first: Array, second: Array, outline: Array) -> bool:
    radius = np.sqrt(outline.sum() / np.pi)
    near = distance_transform_edt(~outline) <= max(MIN_MARGIN_PIXELS, MARGIN_SHARE * radius)
    with np.errstate(invalid="ignore", divide="ignore"):  # a flat patch has no correlation
        correlations = [
            np.corrcoef(np.nan_to_num(one[near]), np.nan_to_num(other[near]))[0, 1]
            for one, other in zip(first, second, strict=True)
        ]
    return bool(np.nan_to_num(correlations).mean() >= MIN_CORRELATION)
