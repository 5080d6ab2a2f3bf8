"""NIfTI-1 and NIfTI-2, through nibabel."""

from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from numpy.lib.recfunctions import structured_to_unstructured

from nextslice.arrays import Array
from nextslice.errors import TooLargeError, UserError
from nextslice.images import itk
from nextslice.images.grid import Grid, place
from nextslice.images.image import Image, Layout, SizeCheck

GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "sform_code", "srow_x", "srow_y", "srow_z", "qform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
MAX_HEADER_BYTES = 2**26


def read(path: Path, check: SizeCheck) -> Image:
    _refuse_long_header(path)
    file = nib.load(path, mmap=False)
    if not isinstance(file, nib.Nifti1Image):
        raise UserError("it is not a NIfTI volume")
    check(file.shape, file.get_data_dtype().itemsize)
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


def _refuse_long_header(path: Path) -> None:
    """Check the header's length first, as nibabel reads every extension, however long, when it opens a file."""
    with ImageOpener(str(path)) as file:
        block = file.read(nib.Nifti2Header.sizeof_hdr + 12)
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        if kind.may_contain_header(block):
            header = kind(block[: kind.sizeof_hdr], check=False)
            flag, length = block[kind.sizeof_hdr : kind.sizeof_hdr + 1], block[kind.sizeof_hdr + 4 :][:4]
            # With no room for them before the voxels, nibabel would read extensions to the end of the file.
            is_endless = flag not in (b"", b"\0") and header["vox_offset"] < kind.sizeof_hdr + 4
            first = 0 if flag == b"\0" else int.from_bytes(length, "little" if header.endianness == "<" else "big")
            if is_endless or not max(header["vox_offset"], first) <= MAX_HEADER_BYTES:
                raise TooLargeError(f"its header is longer than the limit of {MAX_HEADER_BYTES:,} bytes")
