"""An image in memory, whatever file it came from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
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
MAX_CHANNEL_FILES = 8
"""More images than this of one kind are taken for a series of separate ones, not for channels."""
LOOP_STEP = 10
"""The step between frames that have no depth, in pixels. It makes them the slices, and keeps them apart."""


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
    has_position: bool = True
    """False for a radiograph, a loop or a TIFF stack, whose grid gives at most a spacing."""
    is_converted: bool = False
    """Whether viewers get the image as NRRD, since they would read its own file differently, or not at all."""
    exif_orientation: int = 1
    """How the stored pixels have been turned upright."""
    has_voxel_size: bool = False
    """Whether a stack that has no position states all three sides of its voxels, in a unit of length."""

    @property
    def is_placed(self) -> bool:
        """Whether the grid is a place in space. If not, a mask's pixels match the image's by their indices."""
        return self.has_position and self.format != "picture"

    @property
    def has_depth(self) -> bool:
        """Whether its voxels have a known volume. Frames and loops have none."""
        return (self.is_placed or self.has_voxel_size) and min(self.grid.shape) > 1


@dataclass(frozen=True)
class Image:
    """An image's voxels, with the layout of its file."""

    voxels: Array
    """Channels first, then the file's own axes: (C, X, Y, Z). A picture is (C, width, height, 1)."""
    layout: Layout
    metadata: dict[str, str] = field(default_factory=dict)

    def converted(self) -> "Image":
        """Return the same image, marked as one that viewers cannot be given in its own file."""
        return Image(self.voxels, self.layout.model_copy(update={"is_converted": True}), self.metadata)


def fits_channels(layout: Layout, channels: int, *, wanted: int) -> bool:
    """Whether an image can be given `wanted` channels. Only grey frames can change, by repeating into colour."""
    return channels == wanted or (not layout.is_placed and (channels, wanted) == (1, 3))


def loop_grid(shape: tuple[int, ...], spacing_mm: Sequence[float] | Array) -> Grid:
    """Return the grid of one frame, or of a loop of them, whose rows run downwards as a picture's do."""
    step = LOOP_STEP * max(spacing_mm) if shape[2] > 1 else 1
    return Grid.of(shape, np.diag([-spacing_mm[0], -spacing_mm[1], step, 1]))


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
