"""Read through ITK, and convert between its LPS geometry and our RAS grids."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from nextslice.errors import UserError
from nextslice.images.grid import Grid
from nextslice.images.image import Image, Layout, SizeCheck

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Turns RAS into LPS, and back."""

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def open_header(path: Path, io: str) -> sitk.ImageFileReader:
    """Read a file's header with the ITK reader named `io`, and no other."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(io)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def grid_of(header: sitk.ImageFileReader) -> Grid:
    ndim = header.GetDimension()
    spatial = min(ndim, 3)
    steps = np.reshape(header.GetDirection(), (ndim, ndim)) * header.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = header.GetOrigin()[:spatial]
    return Grid.of(header.GetSize()[:spatial], LPS @ affine)


def read(path: Path, io: str, check: SizeCheck) -> Image:
    """Read an image with the ITK reader named `io`. Its masks will be NRRD, which holds any grid that ITK does."""
    header = open_header(path, io)
    components = header.GetNumberOfComponents()
    check((*header.GetSize(), components), sitk.Image([1, 1], header.GetPixelID()).GetSizeOfPixelComponent())
    grid = grid_of(header)
    # Reversed, ITK's array is (components, X, Y, Z, fourth axis), less the axes that it lacks.
    voxels = sitk.GetArrayFromImage(header.Execute()).T.reshape(components, *grid.shape, -1, order="F")
    return Image(
        np.moveaxis(voxels, -1, 0).reshape(-1, *grid.shape),
        Layout(format="nrrd", grid=grid, ndim=min(header.GetDimension(), 3)),
        {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()},
    )


def other_reading(path: Path, io: str, grid: Grid) -> Grid | None:
    """Return ITK's grid for a file, if ITK opens it and does not agree with `grid`."""
    try:
        theirs = grid_of(open_header(path, io))
    except (RuntimeError, UserError):
        return None
    return None if np.allclose(theirs.matrix, grid.matrix, rtol=0, atol=1e-4) else theirs


def set_grid(image: sitk.Image, grid: Grid) -> None:
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetDirection((LPS[:3, :3] @ grid.directions).ravel().tolist())
    image.SetOrigin((LPS @ grid.matrix)[:3, 3].tolist())
