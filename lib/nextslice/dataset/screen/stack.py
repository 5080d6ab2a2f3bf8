"""A volume as the stack of pictures that a browser shows: the file's own slices, turned as radiologists read them.

Nothing is resampled, so one pixel on screen is one voxel of the file, however oblique the scan.
"""

import zlib
from typing import Literal

import numpy as np

from nextslice.arrays import Array, Floats
from nextslice.dataset.cases import Volume
from nextslice.errors import UserError
from nextslice.images.region import Region
from nextslice.images.slicing import turned

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def pictures(volume: Volume, voxels: Array) -> Array:
    """A view of (X, Y, Z) as (slices, rows, columns), or of (C, X, Y, Z) as (slices, C, rows, columns).

    Slices keep the file's numbers.
    """
    return turned(volume.slicing.stack(voxels))


def as_pictures(volume: Volume, planes: Array) -> Array:
    """Return a view of one slice, or of several, with the file's own axes as (..., rows, columns)."""
    return turned(volume.slicing.upright(planes))


def from_pictures(volume: Volume, pictures: Array) -> Array:
    """Undo `as_pictures`."""
    return volume.slicing.as_stored(turned(pictures))


def section(pictures: Array, along: Literal["row", "column"], at: int) -> Array:
    """Return a view of one row or one column of every picture in a stack."""
    return pictures[..., at, :] if along == "row" else pictures[..., at]


def region_of(volume: Volume, box: tuple[int, int, int, int]) -> Region:
    """Convert a picture's left, top, right and bottom to the file's axes."""
    (left, top, right, bottom), (width, height) = box, volume.slicing.shape
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise UserError(f"The region {list(box)} is no box within {width} × {height} pixels. Nothing was saved.")
    inside = np.zeros((height, width), bool)
    inside[top:bottom, left:right] = True
    return Region.around(from_pictures(volume, inside))


def box_of(volume: Volume, region: Region) -> tuple[int, int, int, int]:
    """Undo `region_of`."""
    inside = np.zeros(volume.plane_shape, bool)
    inside[region.pixels] = True
    top, bottom, left, right = Region.around(as_pictures(volume, inside))
    return left, top, right, bottom


def to_lps(volume: Volume) -> Floats:
    """The affine from (column, row, slice) of `pictures` to DICOM's LPS millimetres."""
    slicing, grid = volume.slicing, volume.layout.grid
    to_file = np.zeros((4, 4))
    to_file[slicing.axis, 2] = to_file[3, 3] = 1
    for position, (axis, flipped) in enumerate(zip(slicing.in_plane, slicing.flipped, strict=True)):
        to_file[axis, [position, 3]] = (1, 0) if flipped else (-1, grid.shape[axis] - 1)
    return RAS_TO_LPS @ grid.matrix @ to_file


def is_photograph(volume: Volume) -> bool:
    """Whether it claims no place in a patient, as a picture, a radiograph or a video does."""
    grid = volume.layout.grid
    return not volume.layout.is_placed or (grid.shape[2] == 1 and np.array_equal(grid.matrix, RAS_TO_LPS))


def slice_checksums(volume: Volume, mask: Array) -> list[int]:
    """Return the CRC-32 of each of a mask's pictures, row by row. A page computes the same from what it holds.

    Browsers offer SHA-256 only to secure pages, and this guards against accidents, not against attacks.
    """
    return [zlib.crc32(np.ascontiguousarray(picture).data) for picture in pictures(volume, mask)]
