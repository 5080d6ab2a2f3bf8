"""Planes: slices as the pages show them, in which each pixel holds the code of a class."""

from dataclasses import dataclass

import numpy as np

COVERED = 254
"""A pixel whose colour is no class's: one under a sketch, for example. 255 is one that is off the screen."""


@dataclass
class Frame:
    """A mask that was on screen from `start` to `end`, in milliseconds."""

    place: tuple[str, int]
    plane: np.ndarray
    shaded: np.ndarray
    """The pixels that are shown as lying outside the box."""
    start: float
    end: float = np.inf
    is_by_hand: bool = False
    """Whether the person watched it come about, so that it needs no time on screen."""


def flags_of(box, shape):
    """The pixels in a box of left, top, right and bottom. With None, all."""
    left, top, right, bottom = box or (0, 0, shape[1], shape[0])
    flags = np.zeros(shape, bool)
    flags[top:bottom, left:right] = True
    return flags


def side_by_side(**planes):
    """Print planes for a failure's message."""
    signs = {0: ".", COVERED: "?", 255: " "}
    columns = [
        [name.ljust(plane.shape[1]), *("".join(signs.get(value, str(value)) for value in row) for row in plane)]
        for name, plane in planes.items()
        if plane is not None
    ]
    return "".join("\n" + " | ".join(row) for row in zip(*columns, strict=True))
