"""Carry voxels from one grid to another by their place in the world."""

from itertools import product

import numpy as np
import SimpleITK as sitk

from nextslice.arrays import Array
from nextslice.images.grid import Grid, place

SAMPLES_A_SIDE = 8


def resampled(voxels: Array, source: Grid, target: Grid, *, is_smooth: bool = False, outside: float = 0) -> Array:
    """Return an (X, Y, Z) array as it lies on another grid.

    Args:
        is_smooth: Interpolate linearly, as an image needs. A mask takes the value at each voxel's centre.
        outside: The value wherever the source does not reach.
    """
    if placement := place(source, target):
        return placement.apply(voxels)
    if voxels.dtype == bool:
        return resampled(voxels.view(np.uint8), source, target).view(bool)
    # ITK holds no sheared grid, so both images keep its default one, and the transform maps indices to indices.
    to_source = np.linalg.solve(source.matrix, target.matrix)
    image = sitk.GetImageFromArray(voxels.T)
    result = sitk.Resample(
        image,
        size=target.shape,
        transform=sitk.AffineTransform(to_source[:3, :3].ravel().tolist(), to_source[:3, 3].tolist()),
        interpolator=sitk.sitkLinear if is_smooth else sitk.sitkNearestNeighbor,
        defaultPixelValue=outside,
        outputPixelType=sitk.sitkFloat32 if is_smooth else image.GetPixelID(),
    )
    return sitk.GetArrayFromImage(result).T


def share_inside(grid: Grid, other: Grid) -> float:
    """Return about how much of a grid's volume lies within another's, from 0 to 1."""
    steps = (np.arange(SAMPLES_A_SIDE) + 0.5) / SAMPLES_A_SIDE
    points = np.array(list(product(steps, repeat=3))) * grid.shape - 0.5
    to_other = np.linalg.solve(other.matrix, grid.matrix)
    landed = points @ to_other[:3, :3].T + to_other[:3, 3]
    return float(((landed >= -0.5) & (landed <= np.array(other.shape) - 0.5)).all(axis=1).mean())


def parallel_axis(grid: Grid, axis: int, other: Grid) -> int | None:
    """Return the axis of `other` whose slices each stay within one of the slices of `grid` along `axis`, if any."""
    climbs = np.abs(np.linalg.solve(grid.matrix, other.matrix)[axis, :3])
    found = int((climbs / other.spacing_mm).argmax())
    drift = np.delete(climbs * (np.array(other.shape) - 1), found).sum()
    return found if drift <= 1 else None
