"""Cutting a large slice down to the surroundings of one patch, before it is batched and augmented.

A step then costs what its patches do, however large the slices are.
"""

import math

import numpy as np
import torch
from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.training.augment import LOG_STRETCH, LOG_ZOOM, OFF_CENTRE, ON_FOREGROUND, ROTATION, SHIFT
from nextslice.training.examples import Example, Target

REACH = (math.cos(ROTATION) + math.sin(ROTATION)) * math.exp(LOG_ZOOM + LOG_STRETCH)
"""The side that a turned and zoomed patch can cover, in patches."""
MIN_SAVING = 2
"""A slice is cropped if it has this many times the crop's pixels."""


def is_worth_cropping(example: Example, patch: int) -> bool:
    """Return whether a slice is much larger than the square round one patch."""
    height, width = example.image.shape[1:]
    side = math.ceil(REACH * patch)
    return height * width > MIN_SAVING * min(height, side) * min(width, side)


def around_a_patch(example: Example, patch: int, rng: Generator) -> Example:
    """Choose a patch's centre as `augment` would, and return the square round it. Outside the slice is padding."""
    target, size = example.target, np.array(example.image.shape[1:])
    anywhere, room = rng.uniform(-1, 1, 2), np.maximum(size - patch, 0) / 2
    offset = anywhere * (room + SHIFT * size / 2)  # overshoots, so that the slice's rim is seen often enough
    if target.structures and rng.random() < ON_FOREGROUND:
        pixels = target.structures[rng.integers(len(target.structures))]
        offset = pixels[rng.integers(len(pixels))] + 0.5 - size / 2 + anywhere * OFF_CENTRE * patch / 2
    side = math.ceil(REACH * patch)
    start = np.rint(size / 2 + offset.clip(-room, room) - side / 2).astype(int)
    inside = (..., *map(slice, start.clip(0), start + side))
    margins = list(zip((-start).clip(0), (start + side - size).clip(0), strict=True))

    def cut(array: Array) -> Array:
        return np.pad(array[inside], [(0, 0)] * (array.ndim - 2) + margins)

    parts = {number: torch.from_numpy(cut(flags.numpy())) for number, flags in target.partly_known.items()}
    coverage = torch.from_numpy(cut(target.coverage.numpy()))
    return Example(cut(example.image), Target(target.values, coverage, target.answered, parts))
