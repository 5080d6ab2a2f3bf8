"""What marks a structure in a file that names none: a whole number, a colour, or YOLO's class number.

All three are held as integers in ranges of their own, so that one table can say what each means.
"""

import re

import numpy as np

from nextslice.arrays import Array

COLOURS = 2**29
CLASS_NUMBERS = 2**30


def colour_values(rgb: Array) -> Array:
    """Return the value of each colour along the last axis. Black is 0."""
    packed = np.asarray(rgb, np.int32) @ np.array([2**16, 2**8, 1], np.int32)
    return np.where(packed > 0, COLOURS + packed, 0)


def name_of_value(value: int) -> str:
    """Return a value as messages and pages show it."""
    if value >= CLASS_NUMBERS:
        return f"the class number {value - CLASS_NUMBERS}"
    return f"the colour #{value - COLOURS:06x}" if value >= COLOURS else f"the value {value}"


def value_named(name: str) -> int | None:
    """Undo `name_of_value`, for a class number."""
    found = re.fullmatch(r"the class number (\d+)", name)
    return CLASS_NUMBERS + int(found[1]) if found else None
