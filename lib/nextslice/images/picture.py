"""PNG, JPEG and TIFF frames, through Pillow. Pixels are taken as stored: EXIF rotation is not applied."""

import re
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.TiffImagePlugin import TiffImageFile

from nextslice.arrays import Array, Mask
from nextslice.errors import TooLargeError, UserError
from nextslice.images import itk
from nextslice.images.grid import Grid
from nextslice.images.image import Image, Layout, SizeCheck

MAX_PIXELS = 2**26
IMAGE_DESCRIPTION = 270


def read(path: Path, check: SizeCheck) -> Image:
    with _open(path, check) as picture:
        if isinstance(picture, TiffImageFile) and picture.tag_v2.next:
            return _read_pages(path, picture, check)
        if picture.mode.startswith(("I", "F")):
            pixels = np.asarray(picture)
        else:
            pixels = np.asarray(picture.convert("L" if picture.mode in ("1", "L", "LA") else "RGB"))
        return _as_image(path, picture, pixels)


def read_mask(path: Path, check: SizeCheck, *, classes: int) -> Image:
    """Read a picture as a mask: its values if they are class numbers, else light pixels as 1 and dark ones as 0."""
    with _open(path, check) as picture:
        if isinstance(picture, TiffImageFile) and picture.tag_v2.next:
            pages = _read_pages(path, picture, check)
            return Image(pages.voxels, pages.layout.model_copy(update={"format": "picture"}))
        if picture.format not in ("PNG", "TIFF") or "jpeg" in picture.info.get("compression", ""):
            raise UserError("JPEG compression changes a mask's values; save it as PNG")
        return _as_image(path, picture, _shown_classes(picture, classes))


def write(path: Path, mask: Mask, layout: Layout) -> None:
    if layout.grid.shape[2] != 1:
        raise UserError("a PNG cannot hold the mask of a volume; ask for .nii.gz or .nrrd")
    PIL.Image.fromarray(mask[:, :, 0].T).save(path, format="PNG")


def _open(path: Path, check: SizeCheck) -> PIL.Image.Image:
    too_large = TooLargeError(f"its header promises more than the limit of {MAX_PIXELS:,} pixels")
    try:
        picture = PIL.Image.open(path, formats=("PNG", "JPEG", "TIFF"))
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    try:
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        check(picture.size, 1)
    except UserError:
        picture.close()
        raise
    return picture


def _read_pages(path: Path, picture: TiffImageFile, check: SizeCheck) -> Image:
    """Read a TIFF of several pages as a volume, through ITK as 3D Slicer does."""
    description = str(picture.getexif().get(IMAGE_DESCRIPTION, ""))
    if re.search(r'(channels=|frames=|Size[CT]=")([2-9]|\d\d)', description):
        raise UserError("its pages mix slices with channels or times; save it as NIfTI or NRRD")
    image = itk.read(path, "TIFFImageIO", check)
    # Where a file is cut short, ITK takes the pages that it finds for all of them. A whole file's last page
    # says that no other follows.
    picture.seek(picture.n_frames - 1)
    picture.load()
    if picture.tag_v2.next or picture.n_frames != image.layout.grid.shape[2]:
        raise UserError("it is cut short, or its pages are not all slices of one volume")
    return image


def _as_image(path: Path, picture: PIL.Image.Image, pixels: Array) -> Image:
    grid = Grid.of(picture.size, itk.LPS)
    io = {"PNG": "PNGImageIO", "TIFF": "TIFFImageIO"}.get(picture.format or "", "JPEGImageIO")
    layout = Layout(format="picture", grid=grid, ndim=2, itk_grid=itk.other_reading(path, io, grid))
    return Image(np.atleast_3d(pixels).T[..., None], layout)


def _shown_classes(picture: PIL.Image.Image, classes: int) -> Array:
    if picture.mode == "F":
        return np.asarray(picture)
    if picture.mode.startswith("I"):
        light = np.asarray(picture).astype(np.int32)
    else:
        rgba = np.asarray(picture.convert("RGBA")).astype(np.int32)
        ink, alpha = rgba[..., :3].max(axis=-1), rgba[..., 3]
        drawn_in_black = alpha.min() == 0 and not ink.any()
        light = alpha if drawn_in_black else ink * alpha // 255
        if picture.mode == "P":
            indices = np.asarray(picture)
            if indices.max() <= classes and np.array_equal(indices > 0, light > 0):
                return indices
        elif classes > 1 and np.ptp(rgba[..., :3], axis=-1).any():
            raise UserError(f"its colours do not say which class they mean; save the values 0..{classes}")

    brightest = int(light.max())
    if brightest <= classes or brightest < 128:
        return light
    if classes > 1:
        raise UserError(
            f"it is light on dark, which does not say which of the {classes} classes it shows; "
            f"save the values 0..{classes}, or name its one class in label_info"
        )
    return (2 * light > brightest).astype(np.uint8)
