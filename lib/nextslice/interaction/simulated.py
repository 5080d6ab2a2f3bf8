"""Where a simulated person clicks next."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nextslice.arrays import Array
from nextslice.interaction.outline import depth


class Click(NamedTuple):
    """A place on a picture, and whether the structure should be there."""

    row: int
    column: int
    adds: bool


def next_click(shown: Array, true: Array, rng: Generator) -> Click:
    """Aim at the thickest error of a boolean mask, and hit any pixel that is at least half as deep in it."""
    missing = depth(true & ~shown)
    extra = depth(shown & ~true)
    adds = bool(missing.max() >= extra.max())
    error = missing if adds else extra
    cores = ndimage.label(error >= error.max() / 2)[0]
    row, column = rng.choice(np.argwhere(cores == cores.flat[error.argmax()])).tolist()
    return Click(row, column, adds)
