"""NIfTI-1, NIfTI-2, Analyze and FreeSurfer's MGH, through nibabel."""

import re
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from numpy.lib.recfunctions import structured_to_unstructured

from nextslice.arrays import Array
from nextslice.errors import TooLargeError, UserError
from nextslice.images.formats import itk
from nextslice.images.grid import Grid, place
from nextslice.images.image import Image, Layout, SizeCheck

GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "sform_code", "srow_x", "srow_y", "srow_z", "qform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
BYTES_AT_ONCE = 2**22
MAX_HEADER_BYTES = 2**26
MIN_CINE_FRAMES = 3
MM_PER_UNIT = {1: 1e3, 3: 1e-3}
"""By NIfTI's codes for metres and micrometres. Millimetres and no unit at all count as they are."""
MAX_SPACING_M = 0.05
"""A file that gives more than this in metres has the wrong unit, and means millimetres."""


def read(path: Path, check: SizeCheck) -> Image:
    file = _open(path)
    check(file.shape, file.get_data_dtype().itemsize)
    layout = _layout(path, file)
    scaled = (file.dataobj.slope, file.dataobj.inter) != (1, 0)
    voxels = file.get_fdata(dtype=np.float32) if scaled else _unscaled(file.dataobj)
    if voxels.dtype.names:
        voxels = structured_to_unstructured(voxels)[..., :3]
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    return Image(np.moveaxis(voxels.reshape(*layout.grid.shape, -1, order="F"), -1, 0), layout)


def _unscaled(stored: ArrayProxy) -> Array:
    """Read in pieces. Asked for all at once, gzip holds a second copy of the whole volume."""
    voxels = np.empty(stored.shape, stored.dtype, order="F")
    content = voxels.reshape(-1, order="F").view(np.uint8)
    with ImageOpener(stored.file_like) as file:
        file.seek(stored.offset)
        for first in range(0, len(content), BYTES_AT_ONCE):
            piece = content[first : first + BYTES_AT_ONCE]
            if file.readinto(piece.data) != len(piece):
                raise OSError(f"it has fewer than the {len(content):,} bytes of voxels that its header promises")
    return voxels


def grid_of(path: Path) -> Grid:
    """Read the grid from the header alone."""
    return _layout(path, _open(path)).grid


def extensions(path: Path) -> dict[str, str]:
    """Read the header's extensions as text."""
    stored = _open(path).header.extensions
    return {f"extension {number}": each.content.decode(errors="replace") for number, each in enumerate(stored)}


def unscaled_grid(path: Path) -> Grid:
    """Read the grid as if the header's unit were millimetres."""
    file = _open(path)
    return Grid.of(file.shape[:3], file.affine)


def cine_frames(path: Path) -> int:
    """Return the length of the fourth axis if the header's time step, or the file's name, says that it is time."""
    file = _open(path)
    if not isinstance(file, nib.Nifti1Pair) or file.ndim != 4 or file.shape[3] < MIN_CINE_FRAMES:
        return 0
    # Many programs write a step of one second into every file.
    has_step = file.header.get_xyzt_units()[1] in ("sec", "msec", "usec") and file.header["pixdim"][4] not in (0, 1)
    return int(file.shape[3]) if has_step or re.search(r"(?i)(^|[ _.-])(4d|cine)[ _.-]", path.name) else 0


def write(path: Path, voxels: Array, layout: Layout) -> None:
    voxels = voxels[:, :, 0] if layout.ndim == 2 else voxels
    file = nib.Nifti1Image(voxels, None if layout.nifti_fields else layout.grid.matrix, dtype=voxels.dtype)
    file.header.set_xyzt_units("mm")
    for name, value in layout.nifti_fields.items():
        file.header[name] = value
    if not layout.nifti_fields and (square := layout.grid.unsheared()) != layout.grid:
        file.set_qform(square.matrix, "scanner", update_affine=False)  # ITK opens no file with only a sheared sform
    nib.save(file, path)


def unit_mm(layout: Layout) -> float:
    """Return the millimetres in the unit of an image's header."""
    fields = layout.nifti_fields
    if not fields:
        return 1.0
    scale = MM_PER_UNIT.get(int(np.asarray(fields["xyzt_units"])) & 7, 1.0)
    return 1.0 if scale > 1 and np.abs(fields["pixdim"])[1] > MAX_SPACING_M else scale


def in_header_units(layout: Layout) -> Grid:
    """Return an image's grid with the very numbers that its header has, whatever their unit."""
    return layout.grid.scaled(1 / unit_mm(layout))


def _open(path: Path) -> Any:
    _refuse_long_header(path)
    file = nib.load(path, mmap=False)
    if not isinstance(file, nib.AnalyzeImage | nib.MGHImage):
        raise UserError("it is not a NIfTI volume")
    return file


def _layout(path: Path, file: Any) -> Layout:
    grid, ndim = Grid.of(file.shape[:3], file.affine), 2 if file.ndim == 2 else 3
    if isinstance(file, nib.MGHImage):
        return Layout(format="nifti", grid=grid, is_converted=True)
    if not isinstance(file, nib.Nifti1Pair):
        itk_grid = itk.other_reading(path, "NiftiImageIO", grid)
        # Analyze hardly says how it lies. Masks of it come from viewers, so it is placed as they place it.
        return Layout(format="nifti", grid=itk_grid or grid, ndim=ndim, is_converted=True)
    fields = {name: np.nan_to_num(file.header[name]).tolist() for name in GEOMETRY_FIELDS}
    grid = grid.scaled(unit_mm(Layout(format="nifti", grid=grid, nifti_fields=fields)))
    itk_grid = itk.other_reading(path, "NiftiImageIO", grid)
    if itk_grid and (turn := place(itk_grid, grid)) and not turn.is_identity:
        raise UserError(
            "its qform and sform mirror each other, so a viewer's mask could come back flipped; "
            "save it again with the right one in both"
        )
    return Layout(
        format="nifti",
        grid=grid,
        ndim=ndim,
        itk_grid=itk_grid,
        nifti_fields=fields,
        is_converted=not isinstance(file, nib.Nifti1Image),
    )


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
