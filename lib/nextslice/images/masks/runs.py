"""A slice's mask as the pages send it: a value, the length of its run, the next value, and so on, row by row."""

import math
from collections.abc import Sequence

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.errors import UserError


def to_runs(mask: Array) -> list[int]:
    """Encode a mask."""
    flat = mask.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    return np.stack([flat[starts], np.diff(starts, append=flat.size)], axis=1).ravel().tolist()


def from_runs(runs: Sequence[int], shape: Sequence[int]) -> Mask:
    """Decode a mask, unless it has another shape."""
    values, lengths = runs[::2], runs[1::2]
    if len(runs) % 2 or sum(lengths) != math.prod(shape) or min(runs) < 0 or max(values) > 255:
        raise UserError(f"The mask is not one of {shape[1]} × {shape[0]} pixels.")
    return np.repeat(np.array(values, np.uint8), lengths).reshape(shape)
