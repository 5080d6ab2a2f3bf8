"""Read and write images and masks, in the format that a file's name says."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images import dicom, metaimage, nifti, nrrd, picture
from nextslice.images.grid import misfit, place
from nextslice.images.image import Format, Image, Layout, SizeCheck, check_size

SUFFIXES: dict[str, Format] = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".seg.nrrd": "nrrd",
    ".nrrd": "nrrd",
    ".mha": "nrrd",
    ".png": "picture",
    ".jpg": "picture",
    ".jpeg": "picture",
    ".tif": "picture",
    ".tiff": "picture",
}
MASK_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".png")
OWN_MASK_SUFFIX: dict[Format, str] = {"nifti": ".nii.gz", "nrrd": ".nrrd", "picture": ".png", "dicom": ".nii.gz"}

_READERS = {"nifti": nifti.read, "nrrd": nrrd.read, "picture": picture.read}
_WRITERS: dict[str, Callable[[Path, Mask, Layout], None]] = {
    "nifti": nifti.write,
    "nrrd": nrrd.write,
    "picture": picture.write,
}


def split_suffix(name: str) -> tuple[str, str]:
    """Split a name into its stem and lower-case suffix. The suffix is empty for a format that we do not read."""
    for suffix in SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)], suffix
    return name, ""


def format_of(name: str) -> Format:
    if suffix := split_suffix(name)[1]:
        return SUFFIXES[suffix]
    raise UserError(f"its name ends in none of {', '.join(SUFFIXES)}")


@contextmanager
def reading(path: Path, *, quote: bool = True) -> Iterator[None]:
    """Turn whatever a reader raises on a damaged file into a cause that a user can act on.

    `quote` passes on the reader's own words, which for DICOM may hold a patient's name.
    """
    try:
        if path.stat().st_size == 0:
            raise UserError("it is empty (0 bytes)")
        yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.ENOENT):
            raise UserError(f"it cannot be opened: {error.strerror}") from error
        detail = " ".join(str(error).strip().splitlines()[-1:]).replace(str(path), "the file")
        detail = detail if quote else type(error).__name__
        raise UserError(f"it is damaged, cut short or not what its name says ({detail})") from None


def read_file(path: Path, check: SizeCheck = check_size) -> Image:
    """Read one file that is not DICOM. `check` may refuse it by its size before its voxels are read."""
    reader = metaimage.read if split_suffix(path.name)[1] == ".mha" else _READERS[format_of(path.name)]
    with reading(path):
        image = reader(path, check)
    if image.voxels.dtype.kind not in "uif":
        raise UserError(f"its voxels are {image.voxels.dtype.name}, not real numbers")
    return image


def read_image(paths: Sequence[Path]) -> Image:
    """Read an image from its one file, or from one file a channel, or from the files of a DICOM series."""
    if not split_suffix(paths[0].name)[1]:
        with reading(paths[0], quote=False):
            return dicom.read(paths)
    first = read_file(paths[0])
    if len(paths) == 1:
        return first
    check_size((len(paths), *first.voxels.shape), first.voxels.itemsize)
    channels = list(first.voxels)
    for path in paths[1:]:
        other = read_file(path)
        placement = place(other.layout.grid, first.layout.grid)
        if placement is None:
            raise UserError(
                f"{path.name} is named as another channel of it, but "
                f"{misfit(other.layout.grid, first.layout.grid)}; rename them if they are separate images"
            )
        channels += [placement.apply(channel) for channel in other.voxels]
    return Image(np.stack(channels), first.layout)


def write_mask(path: Path, mask: Mask, layout: Layout) -> None:
    """Write a mask as unscaled uint8 on its image's grid, in the format that `path` names."""
    _WRITERS[format_of(path.name)](path, mask, layout)
