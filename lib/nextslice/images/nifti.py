"""NIfTI-1 and NIfTI-2, through nibabel."""

from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images import itk
from nextslice.images.grid import Grid, place
from nextslice.images.image import Image, Layout, check_size

GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "sform_code", "srow_x", "srow_y", "srow_z", "qform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read(path: Path) -> Image:
    file = nib.load(path, mmap=False)
    if not isinstance(file, nib.Nifti1Image):
        raise UserError("it is not a NIfTI volume")
    check_size(file.shape)
    grid = Grid.of(file.shape[:3], file.affine)
    itk_grid = itk.other_reading(path, "NiftiImageIO", grid)
    if itk_grid and (turn := place(itk_grid, grid)) and not turn.is_identity:
        raise UserError(
            "its qform and sform mirror each other, so a viewer's mask could come back flipped; "
            "save it again with the right one in both"
        )

    assert isinstance(file.dataobj, ArrayProxy)
    scaled = (file.dataobj.slope, file.dataobj.inter) != (1, 0)
    voxels = file.get_fdata(dtype=np.float32) if scaled else np.asarray(file.dataobj)
    if voxels.dtype.names:
        voxels = structured_to_unstructured(voxels)[..., :3]
    layout = Layout(
        format="nifti",
        grid=grid,
        ndim=2 if file.ndim == 2 else 3,
        itk_grid=itk_grid,
        nifti_fields={name: np.nan_to_num(file.header[name]).tolist() for name in GEOMETRY_FIELDS},
    )
    return Image(np.moveaxis(voxels.reshape(*grid.shape, -1, order="F"), -1, 0), layout)


def write(path: Path, voxels: Array, layout: Layout) -> None:
    voxels = voxels[:, :, 0] if layout.ndim == 2 else voxels
    file = nib.Nifti1Image(voxels, None if layout.nifti_fields else layout.grid.matrix, dtype=voxels.dtype)
    file.header.set_xyzt_units("mm")
    for name, value in layout.nifti_fields.items():
        file.header[name] = value
    nib.save(file, path)
