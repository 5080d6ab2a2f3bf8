"""How far two masks agree."""

import numpy as np

from nextslice.arrays import Array


def dice(first: Array, second: Array) -> float:
    """Return the Dice of two masks' foreground, whatever its classes. It is 1 if both are empty."""
    total = int(np.count_nonzero(first) + np.count_nonzero(second))
    return 2 * int(np.count_nonzero(np.logical_and(first, second))) / total if total else 1.0
