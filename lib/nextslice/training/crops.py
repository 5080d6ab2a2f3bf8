"""Where on a slice a training patch lies, and cutting the slice down to its surroundings."""

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.training.examples import Example, Target

SHIFT = 0.12
"""How far a patch may reach over the slice's edge, in half-widths of the patch."""
ON_FOREGROUND = 2 / 3
"""The share of patches that are cut around a labelled structure. The others fall anywhere."""
OFF_CENTRE = 0.4
"""How far that structure may be from the patch's middle, in half-widths of the patch."""


def patch_centre(target: Target, size: tuple[int, int], rng: Generator) -> Array:
    """Choose a patch's middle as (row, column). Each class on a slice is as likely to be aimed at, however small."""
    box, half = target.box, np.divide(size, 2)
    reach = np.array([box.height, box.width]) / 2
    middle, room = reach + np.array([box.top, box.left]), np.maximum(reach - half, 0)
    anywhere, shift = rng.uniform(-1, 1, (2, 2))
    offset = anywhere * (room + SHIFT * reach)  # overshoots, so that the slice's rim is seen often enough
    if room.any() and target.structures and rng.random() < ON_FOREGROUND:
        pixels = target.structures[rng.integers(len(target.structures))]
        offset = pixels[rng.integers(len(pixels))] + 0.5 - middle + anywhere * OFF_CENTRE * half
    return middle + offset.clip(-room, room) + shift * SHIFT * half


def around(example: Example, start: Array, side: int) -> Example:
    """Return the square that begins at `start`. What lies outside the slice is padding."""
    (top, left), target = start.tolist(), example.target
    row, column = max(0, -top), max(0, -left)

    def cut(array: Array) -> Array:
        inside = array[..., top + row : top + side, left + column : left + side]
        square = np.zeros((*array.shape[:-2], side, side), array.dtype)
        square[..., row : row + inside.shape[-2], column : column + inside.shape[-1]] = inside
        return square

    parts = {number: cut(flags) for number, flags in target.partly_known.items()}
    return Example(cut(example.image), Target(target.values, cut(target.coverage), target.answered, parts))
