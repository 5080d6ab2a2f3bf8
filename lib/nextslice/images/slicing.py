"""A volume seen as a stack of slices that look the same however the file orders its axes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from nibabel.orientations import io_orientation

from nextslice.arrays import Array
from nextslice.images.grid import Grid


@dataclass(frozen=True)
class Slicing:
    """Slice numbers stay those of the file; within a slice, rows and columns run towards R, A or S."""

    axis: int
    in_plane: tuple[int, int]
    flipped: tuple[bool, bool]
    shape: tuple[int, int]
    spacing_mm: tuple[float, float]

    @classmethod
    def of(cls, grid: Grid, axis: int) -> Self:
        world_axis, sign = io_orientation(grid.matrix).T
        rows, columns = sorted((other for other in range(3) if other != axis), key=lambda a: world_axis[a])
        return cls(
            axis,
            (rows, columns),
            (bool(sign[rows] < 0), bool(sign[columns] < 0)),
            (grid.shape[rows], grid.shape[columns]),
            (float(grid.spacing_mm[rows]), float(grid.spacing_mm[columns])),
        )

    def stack(self, volume: Array) -> Array:
        """A view of (X, Y, Z) as (slices, rows, columns), or of (C, X, Y, Z) as (slices, C, rows, columns)."""
        lead = volume.ndim - 3
        order = (lead + self.axis, *range(lead), *(lead + axis for axis in self.in_plane))
        return self._flip(volume.transpose(order))

    def upright(self, plane: Array) -> Array:
        """A view of one slice, cut from the file's array, as `stack` would show it."""
        return self._flip(plane if self.in_plane[0] < self.in_plane[1] else plane.T)

    def _flip(self, array: Array) -> Array:
        return np.flip(array, [axis for axis, flip in zip((-2, -1), self.flipped, strict=True) if flip])


def planes(volume: Array, axis: int) -> Array:
    """A view in which `[i]` is slice i, with the file's other axes in their order."""
    return np.moveaxis(volume, axis, 0)
