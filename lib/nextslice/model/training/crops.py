"""Where on a slice a training patch lies, and cutting the slice down to its surroundings."""

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.model.inference.plan import Box
from nextslice.model.training.examples import Example, Target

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


def cropped(example: Example, box: Box) -> Example:
    """Return a part of an example. What lies outside the slice is padding."""
    target, row, column = example.target, max(0, -box.top), max(0, -box.left)
    on_slice = Box(box.top + row, box.left + column, box.height - row, box.width - column)

    def cut(array: Array) -> Array:
        inside, part = on_slice.crop(array), np.zeros((*array.shape[:-2], box.height, box.width), array.dtype)
        part[..., row : row + inside.shape[-2], column : column + inside.shape[-1]] = inside
        return part

    parts = {number: cut(flags) for number, flags in target.partly_known.items()}
    return Example(cut(example.image), Target(target.values, cut(target.coverage), target.answered, parts))
