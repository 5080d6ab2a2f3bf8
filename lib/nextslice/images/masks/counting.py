"""Counting voxels: of each value in a mask, where they lie, and where two masks agree."""

import numpy as np

from nextslice.arrays import Array, Indices, Mask


def value_counts(mask: Mask, highest: int) -> Indices:
    """Return how many voxels have each value from 0 to `highest`, but with 0 for the background."""
    voxels = mask.ravel("K")  # indexing walks an array in C order, which is far slower for a file's own
    return np.bincount(voxels[voxels > 0], minlength=1 + highest)


def bounds(voxels: Array) -> tuple[slice, ...] | None:
    """Return the box around all that is not 0, if anything is. Unlike `find_objects`, it is quick in either order."""
    axes = range(voxels.ndim)
    extents = [np.flatnonzero(voxels.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
    return tuple(slice(int(each[0]), int(each[-1]) + 1) for each in extents) if len(extents[0]) else None


def dice(first: Array, second: Array) -> float:
    """Return the Dice of two masks' foreground, whatever its classes. It is 1 if both are empty."""
    total = int(np.count_nonzero(first) + np.count_nonzero(second))
    return 2 * int(np.count_nonzero(np.logical_and(first, second))) / total if total else 1.0
