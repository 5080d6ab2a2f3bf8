"""Read and write images and masks, in the format that a file's name says."""

import errno
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.dicom import stacks as dicom_stacks
from nextslice.images.formats import detached, itk, nifti, nrrd, picture, tiff, video
from nextslice.images.grid import Grid, misfit, place
from nextslice.images.image import Format, Image, Layout, SizeCheck, check_size

SUFFIXES: dict[str, Format] = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    **dict.fromkeys((".hdr", ".mgz", ".mgh"), "nifti"),
    ".seg.nrrd": "nrrd",
    ".nrrd": "nrrd",
    ".mha": "nrrd",
    **dict.fromkeys((".nhdr", ".mhd", *video.SUFFIXES), "nrrd"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff"), "picture"),
    **dict.fromkeys((".bmp", ".gif", ".webp", ".jp2", ".pgm", ".ppm"), "picture"),
}
"""Each suffix that is read, with the format that its masks have."""
TIFF = (".tif", ".tiff")
METAIMAGE = (".mha", ".mhd")
MASK_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".png")
OWN_MASK_SUFFIX: dict[Format, str] = {"nifti": ".nii.gz", "nrrd": ".nrrd", "picture": ".png", "dicom": ".nii.gz"}

_WRITERS: dict[str, Callable[[Path, Mask, Layout], None]] = {
    "nifti": nifti.write,
    "nrrd": nrrd.write,
    "picture": picture.write,
}


def split_suffix(name: str) -> tuple[str, str]:
    """Split a name into its stem and lower-case suffix. The suffix is empty for a format that we do not read."""
    lower = name.lower()
    for suffix in SUFFIXES:
        if lower.endswith(suffix):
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


def read_file(path: Path, check: SizeCheck = check_size, *, part: str = "", data: Container[Path] = ()) -> Image:
    """Read one file that is not DICOM.

    Args:
        check: May refuse the file by its size, before its voxels are read.
        part: Which of a TIFF's images is meant.
        data: The files that a header may name as holding its voxels.
    """
    kind, suffix = format_of(path.name), split_suffix(path.name)[1]
    with reading(path):
        if not all(file in data for file in detached.named_files(path)):
            raise UserError("its voxels are in another file; save it as a single .nrrd, .mha or .nii.gz")
        if suffix in video.SUFFIXES:
            image = video.read(path, check)
        elif suffix in METAIMAGE:
            image = itk.read(path, "MetaImageIO", check)
        elif is_tiff_stack(path):
            image = tiff.read(path, check, part)
        else:
            image = {"nifti": nifti.read, "nrrd": nrrd.read, "picture": picture.read}[kind](path, check)
    if image.voxels.dtype.kind not in "uif":
        raise UserError(f"its voxels are {image.voxels.dtype.name}, not real numbers")
    return image.converted() if suffix in detached.SUFFIXES else image


def is_tiff_stack(path: Path) -> bool:
    """Whether this is a TIFF that holds more than an ordinary picture does."""
    if split_suffix(path.name)[1] not in TIFF:
        return False
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return False
    tiff.refuse_slide(path)
    return not tiff.is_frame(path)


def read_grid(path: Path) -> Grid | None:
    """Return the grid of a volume in one file, from its header alone. None for other files, and damaged ones."""
    suffix = split_suffix(path.name)[1]
    with suppress(UserError), reading(path):
        if format_of(path.name) == "nifti":
            return nifti.grid_of(path)
        if suffix.endswith((".nrrd", ".mha")) and not detached.named_files(path):
            return itk.grid_of(itk.open_header(path, "MetaImageIO" if suffix in METAIMAGE else "NrrdImageIO"))
    return None


def header_texts(path: Path) -> dict[str, str]:
    """Return the free text in a volume's header, by its keys. Other files, and damaged ones, have none."""
    suffix = split_suffix(path.name)[1]
    with suppress(UserError), reading(path):
        if suffix in (".nii", ".nii.gz"):
            return nifti.extensions(path)
        if suffix.endswith(".nrrd") and not detached.named_files(path):
            header = itk.open_header(path, "NrrdImageIO")
            return {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()}
    return {}


def read_image(paths: Sequence[Path], part: str = "", data: Container[Path] = ()) -> Image:
    """Read an image from its one file, or from one file a channel, or from the files of a DICOM series."""
    if not split_suffix(paths[0].name)[1]:
        with reading(paths[0], quote=False):
            return dicom_stacks.main_stack(paths, part).read()
    first = read_file(paths[0], part=part, data=data)
    if len(paths) == 1:
        return first
    check_size((len(paths), *first.voxels.shape), first.voxels.itemsize)
    channels = list(first.voxels)
    for path in paths[1:]:
        other = read_file(path, data=data)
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
