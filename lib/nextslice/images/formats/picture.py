"""Single pictures, through Pillow. They are turned upright as their EXIF tag says, as viewers show them."""

from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags
from PIL.ImageFile import ImageFile

from nextslice.arrays import Array, Mask
from nextslice.errors import TooLargeError, UserError
from nextslice.images.formats import itk
from nextslice.images.grid import Grid
from nextslice.images.image import Image, Layout, SizeCheck
from nextslice.images.slicing import FLIPPED_AXES, turned_upright

MAX_PIXELS = 2**26
ITK_READERS = {"PNG": "PNGImageIO", "TIFF": "TIFFImageIO", "JPEG": "JPEGImageIO", "MPO": "JPEGImageIO"}


def read(path: Path, check: SizeCheck) -> Image:
    with opened(path, check) as picture:
        if picture.format == "PNG" and picture.mode.startswith("RGB") and ";16" in str(picture.tile[0][3]):
            import imagecodecs  # Pillow keeps only the upper 8 bits of a colour

            pixels = imagecodecs.png_decode(path.read_bytes())
            return as_image(path, picture, pixels[..., : 3 if pixels.shape[-1] >= 3 else 1])
        return as_image(path, picture, pixels_of(picture))


def pixels_of(picture: PIL.Image.Image) -> Array:
    """Return a picture's stored rows and columns as grey or RGB, without alpha."""
    if picture.mode.startswith(("I", "F")):
        return np.asarray(picture)
    return np.asarray(picture.convert("L" if picture.mode in ("1", "L", "LA") else "RGB"))


def write(path: Path, mask: Mask, layout: Layout) -> None:
    if layout.grid.shape[2] != 1:
        raise UserError("a PNG cannot hold the mask of a volume; ask for .nii.gz or .nrrd")
    PIL.Image.fromarray(mask[:, :, 0].T).save(path, format="PNG")


def opened(path: Path, check: SizeCheck) -> ImageFile:
    """Open a picture whose size is within the limits. The caller closes it."""
    too_large = TooLargeError(f"its header promises more than the limit of {MAX_PIXELS:,} pixels")
    try:
        picture = PIL.Image.open(path, formats=("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000"))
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


def as_image(path: Path, picture: PIL.Image.Image, pixels: Array) -> Image:
    """Make a volume of one slice from a picture's stored pixels."""
    if picture.format in ("GIF", "WEBP") and getattr(picture, "is_animated", False):
        raise UserError("it is animated; save it as a video, or its frames as pictures")
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    orientation = orientation if orientation in FLIPPED_AXES and picture.format != "TIFF" else 1  # Pillow turns those
    voxels = turned_upright(np.atleast_3d(pixels).swapaxes(0, 1), orientation)
    grid, io = Grid.of(voxels.shape[:2], itk.LPS), ITK_READERS.get(picture.format or "") if orientation == 1 else None
    layout = Layout(
        format="picture",
        grid=grid,
        ndim=2,
        itk_grid=itk.other_reading(path, io, grid) if io else None,
        is_converted=not io,
        exif_orientation=orientation,
    )
    return Image(np.moveaxis(voxels, -1, 0)[..., None], layout)
