"""Files on their way in and out. They stay inside the state folder, under names that we choose."""

import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import PIL.Image
from fastapi import Response, UploadFile

from nextslice.arrays import Array, Mask
from nextslice.dataset.cases import Case
from nextslice.errors import UserError
from nextslice.images.formats import nrrd
from nextslice.images.formats.files import OWN_MASK_SUFFIX, SUFFIXES, split_suffix, write_mask
from nextslice.images.image import Layout

FOLDER = "transfer"
PREFIX = "in-transit-"
BINARY = "application/octet-stream"


def scratch_file(state: Path, suffix: str) -> Path:
    """Return an unused path for a file in transit."""
    (state / FOLDER).mkdir(exist_ok=True)
    return state / FOLDER / f"{PREFIX}{secrets.token_hex(8)}{suffix}"


def written(state: Path, suffix: str, write: Callable[[Path], None]) -> Path:
    """Write a new file, which the caller deletes."""
    path = scratch_file(state, suffix)
    try:
        write(path)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path


def mask_file(state: Path, mask: Mask, layout: Layout, suffix: str | None = None) -> Path:
    """Write a mask to a new file, by default in its image's format. The caller deletes it."""
    return written(state, suffix or OWN_MASK_SUFFIX[layout.format], lambda path: write_mask(path, mask, layout))


def taken(path: Path) -> bytes:
    """Return a file's content, and delete the file."""
    try:
        return path.read_bytes()
    finally:
        path.unlink()


def clear(state: Path) -> None:
    """Delete what a crash left in transit, and nothing else."""
    for path in (state / FOLDER).glob(f"{PREFIX}*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def hold_temporary_files(state: Path) -> None:
    """Keep this process's temporary files in the state. Archives are unpacked to them, and uploads wait in them."""
    temporary = scratch_file(state, "")
    temporary.mkdir()
    tempfile.tempdir = os.environ["TMPDIR"] = str(temporary)  # the worker inherits the variable


def name_of(upload: UploadFile) -> str:
    """Return an upload's file name, for messages only. Clients send their whole local path."""
    return (upload.filename or "the upload").replace("\\", "/").rpartition("/")[2]


@contextmanager
def received(upload: UploadFile, state: Path) -> Iterator[Path]:
    """Keep an upload in a file for as long as the context lasts."""
    if not (suffix := split_suffix(name_of(upload))[1]):
        raise UserError(f"{name_of(upload)} is not a {', '.join(SUFFIXES)} file. Nothing was saved.")
    path = scratch_file(state, suffix)
    try:
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        yield path
    finally:
        path.unlink(missing_ok=True)


def download_name(name: str, suffix: str) -> str:
    """Return an ASCII name with one dot, as MONAI Label's client takes all after the first for the suffix."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name) + suffix


def attachment(content: bytes, name: str) -> Response:
    """Return a download. `name` must be a `download_name`."""
    return Response(content, media_type=BINARY, headers={"content-disposition": f'attachment; filename="{name}"'})


def png(pixels: Array) -> Response:
    """Return pixels as a PNG."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(pixels).save(buffer, format="PNG", compress_level=1)
    return Response(buffer.getvalue(), media_type="image/png")


def image_suffix(case: Case) -> str:
    """Return the suffix that a case is downloaded with."""
    return ".nrrd" if is_converted(case) else split_suffix(case.source.paths[0].name)[1]


def is_converted(case: Case, *, for_request: bool = False) -> bool:
    """Whether clients get NRRD rather than the image's own file. 3D Slicer opens no NIfTI file with channels."""
    layout = case.volume.layout
    has_fourth_axis = layout.format == "nifti" and case.volume.channels > len(case.source.paths)
    return layout.format == "dicom" or layout.is_converted or (for_request and has_fourth_axis)


def image_bytes(case: Case, state: Path) -> bytes:
    """Return the file that a case is downloaded as."""
    return as_nrrd(case, state) if is_converted(case) else case.source.paths[0].read_bytes()


def as_nrrd(case: Case, state: Path) -> bytes:
    """Return a file that holds an image's voxels and geometry, and nothing about the patient."""
    image = case.read()
    voxels = image.voxels[0] if len(image.voxels) == 1 else image.voxels
    return taken(written(state, ".nrrd", lambda path: nrrd.write(path, voxels, image.layout)))
