"""A box on a slice."""

from typing import NamedTuple, Self

import numpy as np

from nextslice.arrays import Array


class Region(NamedTuple):
    """Half-open ranges of indices along a slice's two axes, in the order that the image's file has them."""

    first_start: int
    first_stop: int
    second_start: int
    second_stop: int

    @classmethod
    def whole(cls, shape: tuple[int, int]) -> Self:
        return cls(0, shape[0], 0, shape[1])

    @classmethod
    def around(cls, inside: Array) -> Self:
        """Return the smallest box that holds a slice's true pixels. There must be one."""
        first, second = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
        return cls(int(first[0]), int(first[-1]) + 1, int(second[0]), int(second[-1]) + 1)

    @property
    def pixels(self) -> tuple[slice, slice]:
        """The index that cuts this box out of a slice."""
        return slice(*self[:2]), slice(*self[2:])

    @property
    def shape(self) -> tuple[int, int]:
        return self.first_stop - self.first_start, self.second_stop - self.second_start

    def widened(self, margin: int, shape: tuple[int, ...]) -> "Region":
        """Return it with a margin on each side, as far as a slice of this shape reaches."""
        return Region(*np.add(self, [-margin, margin, -margin, margin]).clip(0, np.repeat(shape, 2)).tolist())

    def overlap(self, other: "Region") -> "Region | None":
        starts, stops = np.maximum(self[::2], other[::2]).tolist(), np.minimum(self[1::2], other[1::2]).tolist()
        return (
            Region(starts[0], stops[0], starts[1], stops[1]) if starts[0] < stops[0] and starts[1] < stops[1] else None
        )

    def contains(self, other: "Region") -> bool:
        return self.overlap(other) == other
