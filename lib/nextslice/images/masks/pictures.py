"""What a mask that is a picture shows: class values, light on dark, or colours that a table names."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import PIL.Image

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.formats import picture, tiff
from nextslice.images.formats.files import is_tiff_stack, reading
from nextslice.images.image import Image, SizeCheck

Colour = tuple[int, int, int]
LIGHT = 128
SAME_SHADE = 1 / 8
"""Of the brightest value. JPEG, and PNG made from it, blur one shade by less."""
LOSSY = "JPEG compression changes a mask's values; save it as PNG"
COLOUR_TABLE = "labelmap.txt"


def read(
    path: Path, check: SizeCheck, values: Collection[int], *, colours: Mapping[Colour, int], is_strict: bool
) -> Image:
    """Read a picture as a mask of values.

    Args:
        values: The values that mean something. If there is only one, light on dark is read as that.
        colours: The value for each colour, if a table says.
        is_strict: Refuse a JPEG, also of one class.
    """
    with reading(path):
        if is_tiff_stack(path):
            stack = tiff.read(path, check)
            return Image(stack.voxels, stack.layout.model_copy(update={"format": "picture"}))
        with picture.opened(path, check) as file:
            is_lossy = file.format in ("JPEG", "MPO") or "jpeg" in str(file.info.get("compression"))
            if is_lossy and (is_strict or len(values) != 1):
                raise UserError(LOSSY)
            if colours and file.mode in ("RGB", "RGBA", "P") and not is_lossy:
                return picture.as_image(path, file, _by_table(np.asarray(file.convert("RGB")), colours))
            return picture.as_image(path, file, _shown(file, values, is_lossy=is_lossy))


def colour_table(folder: Path) -> dict[Colour, str]:
    """Read the names of the colours that CVAT exports beside a folder of masks."""
    for path in (each / COLOUR_TABLE for each in (folder, folder.absolute().parent)):
        if path.is_file():
            try:
                rows = [line.split(":") for line in path.read_text("utf-8").splitlines() if line.strip()[:1] not in "#"]
                named = [(name, colour.split(",")) for name, colour, *_ in rows]
                return {(int(red), int(green), int(blue)): name for name, (red, green, blue) in named}
            except (OSError, ValueError):
                raise UserError(f"{COLOUR_TABLE} cannot be read; each line should be name:red,green,blue::") from None
    return {}


def _by_table(rgb: Array, colours: Mapping[Colour, int]) -> Array:
    values, is_known = np.zeros(rgb.shape[:2], np.int32), ~rgb.any(axis=-1)
    for colour, value in colours.items():
        values[found := (rgb == colour).all(axis=-1)] = value
        is_known |= found
    if not is_known.all():
        raise UserError(f"it has the colour {tuple(rgb[~is_known][0].tolist())}, which {COLOUR_TABLE} does not name")
    return values


def _shown(file: PIL.Image.Image, values: Collection[int], *, is_lossy: bool) -> Array:
    if file.mode == "F":
        return np.asarray(file)
    if file.mode.startswith("I") or (file.mode == "L" and "transparency" not in file.info):
        light = shades = np.asarray(file).astype(np.int32)
    else:
        rgba = np.asarray(file.convert("RGBA")).astype(np.int32)
        ink, alpha = rgba[..., :3].max(axis=-1), rgba[..., 3]
        drawn_in_black = alpha.min() == 0 and not ink.any()
        light = alpha if drawn_in_black else ink * alpha // 255
        shades = light if drawn_in_black else rgba[..., :3] * alpha[..., None] // 255
        has_colour = bool(np.ptp(rgba[..., :3], axis=-1).any())
        if file.mode == "P":
            indices = np.asarray(file)
            are_values = np.isin(indices, [0, *values]).all() or (has_colour and len(values) != 1)
            if are_values and np.array_equal(indices > 0, light > 0):
                return indices
        if has_colour and len(values) != 1:
            raise UserError(
                f"its colours do not say which class they mean; name them in a {COLOUR_TABLE}, or save class values"
            )

    brightest = int(light.max())
    if is_lossy and 0 < brightest < LIGHT:
        raise UserError(LOSSY)
    if brightest < LIGHT or not values or np.isin(light, [0, *values]).all():
        return light
    if len(values) > 1:
        raise UserError(
            f"it is light on dark, which does not say which of the {len(values)} classes it shows; "
            "save the classes' values, or name its one class in label_info"
        )
    if np.ptp(_areas(np.atleast_3d(shades), light, brightest), axis=0).max() > SAME_SHADE * brightest:
        raise UserError(
            "it shows several things in different shades, and there is one class; "
            "name a class for each, or give the one that you mean its value, as in --conf labels liver=63"
        )
    return (2 * light > brightest) * np.int32(next(iter(values)))


def _areas(shades: Array, light: Array, brightest: int) -> Array:
    """Return the lowest and highest channels of the shades that fill some area, as those of a soft edge do not."""
    middle = shades[1:-1, 1:-1]
    is_flat = light[1:-1, 1:-1] > SAME_SHADE * brightest
    for down, across in np.ndindex(3, 3):
        is_flat &= (shades[down : down + middle.shape[0], across : across + middle.shape[1]] == middle).all(axis=-1)
    filled = np.concatenate([middle[is_flat], shades[light == brightest][:1]])
    return np.stack([filled.min(axis=0), filled.max(axis=0)])
