"""An image in memory, whatever file it came from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from nextslice.arrays import Array
from nextslice.errors import TooLargeError, UserError
from nextslice.images.grid import Grid

Format = Literal["nifti", "nrrd", "picture", "dicom"]

MAX_VOXELS = 2**30
"""The limit over all channels; twice a CT of 512 × 512 × 2,000."""
MAX_BYTES = 2**32
"""The limit for the voxels, once decompressed."""
MAX_SIDE = 2**15


class Layout(BaseModel, frozen=True):
    """All that is needed to read and write masks for an image, without its file."""

    format: Format
    grid: Grid
    ndim: int = 3
    itk_grid: Grid | None = None
    """The grid as ITK, and so 3D Slicer, reads it, if that differs from `grid`. ITK may prefer a
    NIfTI file's qform to its sform, and takes a picture's spacing from its DPI."""
    nifti_fields: dict[str, float | list[float]] = {}
    """The header's geometry. Copied into masks, it makes any reader place them as it does the image."""


@dataclass(frozen=True)
class Image:
    """An image's voxels, with the layout of its file."""

    voxels: Array
    """Channels first, then the file's own axes: (C, X, Y, Z). A picture is (C, width, height, 1)."""
    layout: Layout
    metadata: dict[str, str] = field(default_factory=dict)


def fits_channels(layout: Layout, channels: int, *, wanted: int) -> bool:
    """Whether an image can be given `wanted` channels. Only a grey picture can change, by repeating into colour."""
    return channels == wanted or (layout.format, channels, wanted) == ("picture", 1, 3)


SizeCheck = Callable[[tuple[int, ...], int], None]
"""Is given a header's shape and bytes per voxel before any voxel is read, and raises to refuse the file."""


def check_size(shape: tuple[int, ...], voxel_bytes: int = 1) -> None:
    """Refuse an image that is empty or above the limits."""
    count = math.prod(int(length) for length in shape)
    if count > MAX_VOXELS:
        raise TooLargeError(f"its header promises {count:,} voxels, and the limit is {MAX_VOXELS:,}")
    if count * voxel_bytes > MAX_BYTES:
        raise TooLargeError(f"its header promises {count * voxel_bytes:,} bytes, and the limit is {MAX_BYTES:,}")
    if max(shape) > MAX_SIDE:
        raise TooLargeError(f"its header promises an axis of {max(shape):,} voxels, and the limit is {MAX_SIDE:,}")
    if min(shape) < 1:
        raise UserError("it holds no voxels")
