"""Where a simulated person clicks next, and how they draw a box."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nextslice.arrays import Array
from nextslice.interaction.outline import depth
from nextslice.strategies.effort import TOUCHING

BOX_ERROR = 0.05
"""The standard deviation of each side of a box, as a share of the box's size."""
OVERLOOKED_SHARE = 0.05
"""An island that is this much smaller than the largest is no structure of its own."""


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
    places = np.argwhere(cores == cores.flat[error.argmax()])
    row, column = places[rng.choice(len(places))].tolist()
    return Click(row, column, adds)


def numbered_structures(inside: Array) -> tuple[Array, list[int]]:
    """Return a picture with a number on each island, and the numbers that someone would box, the largest first."""
    islands, _ = ndimage.label(inside, TOUCHING)
    sizes = np.bincount(islands.ravel())[1:]
    order = np.argsort(-sizes, kind="stable")
    return islands, (1 + order[sizes[order] >= OVERLOOKED_SHARE * sizes.max(initial=0)]).tolist()


def structures(inside: Array) -> list[Array]:
    """Return flags for each of the `numbered_structures`."""
    islands, numbers = numbered_structures(inside)
    return [islands == number for number in numbers]


def sloppy_box(structure: Array, rng: Generator) -> Array:
    """Return the two corners of a box around a structure, as rows and columns."""
    pixels = np.argwhere(structure)
    corners = np.array([pixels.min(axis=0), pixels.max(axis=0)])
    errors = rng.normal(0, BOX_ERROR, (2, 2)) * (1 + corners[1] - corners[0])
    return np.sort(np.rint(corners + errors).astype(int).clip(0, np.subtract(structure.shape, 1)), axis=0)
