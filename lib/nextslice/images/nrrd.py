"""NRRD and 3D Slicer's `.seg.nrrd`, through ITK."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images import itk
from nextslice.images.image import Image, Layout, check_size

MAX_HEADER_BYTES = 2**20


def read(path: Path) -> Image:
    _refuse_detached_data(path)
    header = itk.open_header(path, "NrrdImageIO")
    check_size((*header.GetSize(), header.GetNumberOfComponents()))
    grid = itk.grid_of(header)
    # Reversed, ITK's array is (components, X, Y, Z, fourth axis), less the axes that it lacks.
    voxels = sitk.GetArrayFromImage(header.Execute()).T
    voxels = voxels.reshape(header.GetNumberOfComponents(), *grid.shape, -1, order="F")
    return Image(
        np.moveaxis(voxels, -1, 0).reshape(-1, *grid.shape),
        Layout(format="nrrd", grid=grid, ndim=min(header.GetDimension(), 3)),
        {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()},
    )


def write(path: Path, mask: Mask, layout: Layout) -> None:
    image = sitk.GetImageFromArray(np.ascontiguousarray(mask.T))
    itk.set_grid(image, layout.itk_grid or layout.grid)
    if layout.format == "nrrd" and layout.ndim == 2:
        image = image[:, :, 0]
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)


def _refuse_detached_data(path: Path) -> None:
    """A header may name any file on this machine as its voxels, and ITK would open it."""
    with path.open("rb") as file:
        header, *data = re.split(rb"\n\r?\n", file.read(MAX_HEADER_BYTES), maxsplit=1)
    if re.search(rb"(?i)[\r\n]\s*data ?file\s*:", header):
        raise UserError("its voxels are in another file; save it as a single .nrrd")
    if not data or not header.startswith(b"NRRD"):
        raise UserError("it has no complete NRRD header")
