"""Telling touching structures of one class apart, by the necks between them."""

import numpy as np
from scipy import ndimage
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from nextslice.arrays import Array
from nextslice.interaction.outline import depth

NECK = 0.9
"""Two thick places are separate bodies if the way between them narrows to this share of the thinner one."""


def bodies(structure: Array) -> Array:
    """Return a number for each body of a structure, and 0 outside it."""
    depths = depth(structure)
    # Levelling each peak joins those that only a shallow dip parts.
    levelled = reconstruction(NECK * depths, depths)
    cores, _ = ndimage.label(local_maxima(np.pad(levelled, 1))[1:-1, 1:-1], np.ones((3, 3)))
    return watershed(-depths, cores, mask=structure)
