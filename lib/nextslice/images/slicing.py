"""A volume seen as a stack of slices that look the same however the file orders its axes."""

from dataclasses import dataclass
from typing import Literal, Protocol, Self

import numpy as np
from nibabel.orientations import io_orientation

from nextslice.arrays import Array

Plane = Literal["sagittal", "coronal", "axial"]
PLANES: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
"""In the order of the RAS axes that they are normal to."""
EQUALLY_COARSE = 1.05
FLIPPED_AXES = {1: (), 2: (0,), 3: (0, 1), 4: (1,), 5: (), 6: (0,), 7: (0, 1), 8: (1,)}
"""For each EXIF orientation. From 5 on, the two axes are swapped first."""


class Geometry(Protocol):
    """An array's shape, and the affine from its indices to RAS millimetres."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    @property
    def matrix(self) -> Array: ...


def slicing_axis(grid: Geometry, plane: Plane) -> int:
    """Return the axis that is coarser than both others, or else the one most nearly normal to `plane`."""
    if 1 in grid.shape:
        return 2 - grid.shape[::-1].index(1)
    spacing = np.linalg.norm(grid.matrix[:3, :3], axis=0)
    alignment = np.abs(grid.matrix[PLANES.index(plane), :3] / spacing)
    has_thick_slices = spacing.max() > EQUALLY_COARSE * np.median(spacing)
    return int(np.argmax(spacing if has_thick_slices else alignment))


def plane_of_axis(grid: Geometry, axis: int) -> Plane:
    """Return the plane that slices along an axis are nearest to."""
    return PLANES[int(np.abs(grid.matrix[:3, axis]).argmax())]


@dataclass(frozen=True)
class Slicing:
    """Slice numbers stay those of the file; within a slice, rows and columns run towards R, A or S."""

    axis: int
    in_plane: tuple[int, int]
    flipped: tuple[bool, bool]
    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    step_mm: float
    """From one slice to the next."""

    @classmethod
    def of(cls, grid: Geometry, axis: int) -> Self:
        world_axis, sign = io_orientation(grid.matrix).T
        rows, columns = sorted((other for other in range(3) if other != axis), key=lambda a: world_axis[a])
        spacing = np.linalg.norm(grid.matrix[:3, :3], axis=0)
        return cls(
            axis,
            (rows, columns),
            (bool(sign[rows] < 0), bool(sign[columns] < 0)),
            (grid.shape[rows], grid.shape[columns]),
            (float(spacing[rows]), float(spacing[columns])),
            float(spacing[axis]),
        )

    def stack(self, volume: Array) -> Array:
        """A view of (X, Y, Z) as (slices, rows, columns), or of (C, X, Y, Z) as (slices, C, rows, columns)."""
        lead = volume.ndim - 3
        order = (lead + self.axis, *range(lead), *(lead + axis for axis in self.in_plane))
        return self._flip(volume.transpose(order))

    def upright(self, plane: Array) -> Array:
        """A view of one slice, cut from the file's array, as `stack` would show it."""
        return self._flip(plane if self.in_plane[0] < self.in_plane[1] else plane.swapaxes(-1, -2))

    def as_stored(self, upright: Array) -> Array:
        """Undo `upright`: a view of one slice with the file's own axes."""
        plane = self._flip(upright)
        return plane if self.in_plane[0] < self.in_plane[1] else plane.swapaxes(-1, -2)

    def _flip(self, array: Array) -> Array:
        return np.flip(array, tuple(axis for axis, flip in zip((-2, -1), self.flipped, strict=True) if flip))


def turned(slices: Array) -> Array:
    """Turn slices from `Slicing`'s order, which runs towards R, A or S, to a screen's, or back."""
    return slices[..., ::-1, ::-1].swapaxes(-1, -2)


def turned_upright(stored: Array, orientation: int) -> Array:
    """Turn an array whose first axes are a picture's columns and rows as an EXIF orientation says."""
    return np.flip(stored.swapaxes(0, 1) if orientation > 4 else stored, FLIPPED_AXES[orientation])


def planes(volume: Array, axis: int) -> Array:
    """A view in which `[i]` is slice i, with the file's other axes in their order."""
    return np.moveaxis(volume, axis, 0)
