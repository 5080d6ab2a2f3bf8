"""Where an array's voxels lie in the world, and how two such arrays line up."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from nibabel.orientations import aff2axcodes
from pydantic import BaseModel

from nextslice.arrays import Array, Floats
from nextslice.errors import UserError
from nextslice.images.slicing import Plane as Plane
from nextslice.images.slicing import slicing_axis

TOLERANCE_VOXELS = 0.2
"""Headers hold float32 and quaternions, so the same grid is rarely written twice alike."""


class Grid(BaseModel, frozen=True):
    """An array's shape, and the affine from its indices to RAS millimetres."""

    shape: tuple[int, int, int]
    affine: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], affine: Array) -> Self:
        """Build a grid, giving a 2D image the third axis that its header may lack."""
        x, y, z = (*shape, 1, 1)[:3]
        matrix = np.array(affine, dtype=float)
        if z == 1 and not matrix[:3, 2].any():
            normal = np.cross(matrix[:3, 0], matrix[:3, 1])
            matrix[:3, 2] = normal / (np.linalg.norm(normal) or 1)
        if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:3, :3]) < 3:
            raise UserError("its header gives no usable spacing or orientation")
        return cls(shape=(x, y, z), affine=matrix.tolist())

    @property
    def matrix(self) -> Floats:
        return np.array(self.affine)

    @property
    def spacing_mm(self) -> Floats:
        return np.linalg.norm(self.matrix[:3, :3], axis=0)

    @property
    def directions(self) -> Floats:
        """One unit column for each array axis."""
        return self.matrix[:3, :3] / self.spacing_mm

    def part(self, start: Sequence[int] | Array, shape: tuple[int, ...]) -> "Grid":
        """The grid of `shape` whose first voxel is this one's `start`, which may lie outside it."""
        affine = self.matrix
        affine[:, 3] = affine @ [*start, 1]
        return Grid.of(shape, affine)

    def scaled(self, factor: float) -> "Grid":
        """Return the grid with every length multiplied, as a change of unit does."""
        return Grid.of(self.shape, np.diag([factor, factor, factor, 1]) @ self.matrix)

    def unsheared(self) -> "Grid":
        """Return the grid with its third axis at right angles to the slices, as ITK reads a tilted gantry's series."""
        first, second, third = self.directions.T
        normal, affine = np.cross(first, second), self.matrix
        if np.abs([third @ first, third @ second]).max() < 1e-5:
            return self
        affine[:3, 2] = normal / np.linalg.norm(normal) * np.sign(third @ normal) * self.spacing_mm[2]
        return Grid.of(self.shape, affine)

    def slicing_axis(self, plane: Plane) -> int:
        """Return the axis that is coarser than both others, or else the one most nearly normal to `plane`."""
        return slicing_axis(self, plane)


@dataclass(frozen=True)
class Placement:
    """The flips, axis order and offset that put one grid's voxels onto another's."""

    flips: tuple[int, ...]
    order: tuple[int, ...]
    region: tuple[slice, ...]
    shape: tuple[int, ...]

    @property
    def is_identity(self) -> bool:
        return not self.flips and self.order == (0, 1, 2)

    def turn(self, array: Array) -> Array:
        """A view that fits `region`."""
        return np.flip(array, self.flips).transpose(self.order)

    def apply(self, array: Array) -> Array:
        placed = np.zeros(self.shape, array.dtype, order="F")
        placed[self.region] = self.turn(array)
        return placed


def place(source: Grid, target: Grid, *, cropped: bool = False) -> Placement | None:
    """Match voxels to voxels without resampling, or return None where that cannot be done.

    With `cropped`, the source may cover only a part of the target.
    """
    to_target = np.linalg.solve(target.matrix, source.matrix)
    steps, origin = to_target[:3, :3], to_target[:3, 3]

    # An axis of one voxel has no direction that matters: it takes whichever target axis is left.
    long_axes = [axis for axis in range(3) if source.shape[axis] > 1]
    source_of = {int(np.abs(steps[:, axis]).argmax()): axis for axis in long_axes}
    if len(source_of) < len(long_axes):
        return None
    spare = (axis for axis in range(3) if axis not in long_axes)
    order = tuple(source_of[axis] if axis in source_of else next(spare) for axis in range(3))

    exact = np.zeros((3, 3))
    exact[range(3), order] = np.sign(steps[range(3), order])
    corners = np.array(list(product(*[(0, length - 1) for length in source.shape]))).T
    landed = exact @ corners + origin.round()[:, None]
    if np.abs(steps @ corners + origin[:, None] - landed).max() > TOLERANCE_VOXELS:
        return None

    start, stop = landed.min(axis=1).astype(int), landed.max(axis=1).astype(int) + 1
    inside = (start >= 0).all() and (stop <= target.shape).all()
    if not inside or not (cropped or tuple(stop - start) == target.shape):
        return None
    flips = tuple(axis for axis in long_axes if exact[:, axis].sum() < 0)
    return Placement(flips, order, tuple(map(slice, start, stop)), target.shape)


def overlap(source: Grid, target: Grid) -> tuple[slice, ...]:
    """Return the box of `source` that lies within `target`, for grids whose axes are parallel."""
    corners = np.array([[*corner, 1] for corner in product(*[(0, length - 1) for length in target.shape])]).T
    landed = np.linalg.solve(source.matrix, target.matrix @ corners)[:3].round()
    starts, stops = (np.clip(ends, 0, source.shape).astype(int) for ends in (landed.min(1), landed.max(1) + 1))
    return tuple(map(slice, starts, stops))


def misfit(source: Grid, target: Grid) -> str:
    """Say why `place` found no match."""
    if sorted(source.shape) != sorted(target.shape):
        return f"its shape is {_by(source.shape)}, the image's {_by(target.shape)}"
    if not np.allclose(np.sort(source.spacing_mm), np.sort(target.spacing_mm), rtol=1e-4):
        return f"its spacing is {_by(source.spacing_mm)} mm, the image's {_by(target.spacing_mm)}"
    if not np.allclose(np.abs(source.directions.T @ target.directions).max(axis=0), 1, atol=1e-7):
        return "its axes are rotated against the image's"
    if np.linalg.norm(source.matrix[:3, 3] - target.matrix[:3, 3]) <= TOLERANCE_VOXELS * target.spacing_mm.min():
        runs = ["".join(aff2axcodes(grid.matrix)) for grid in (source, target)]
        return f"it starts where the image does, but its axes run towards {runs[0]}, the image's towards {runs[1]}"
    return (
        f"it lies elsewhere in space: its first voxel is at ({_by(source.matrix[:3, 3], ', ')}) mm, "
        f"the image's at ({_by(target.matrix[:3, 3], ', ')})"
    )


def _by(values: tuple[int, ...] | Floats, separator: str = " × ") -> str:
    return separator.join(f"{value:.5g}" for value in values)
