"""What a mask that is a picture holds: values, colours, or one structure that is light on dark."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.formats import picture, tiff
from nextslice.images.formats.files import is_tiff_stack, reading
from nextslice.images.image import Image, SizeCheck, check_size
from nextslice.images.masks.values import COLOURS, colour_values, name_of_value

LIGHT = 128
SAME_SHADE = 1 / 8
"""Of the brightest value. JPEG, and PNG made from it, blur one shade by less."""
LOSSY = "JPEG compression changes a mask's values; save it as PNG"
INVERTING_PALETTE = np.repeat(np.arange(255, -1, -1), 3).tolist()
PHOTOMETRIC = 262
WHITE_IS_ZERO = 0


@dataclass(frozen=True)
class Stored:
    """A picture's values as they are stored, with the axes (width, height, 1)."""

    voxels: Array
    has_palette: bool


def read(
    path: Path,
    check: SizeCheck,
    values: Collection[int],
    *,
    is_strict: bool,
    known: Collection[int] = (),
    by_colour: bool = False,
) -> Image:
    """Read a picture as a mask of values.

    Args:
        values: A value for each class. If there is only one, light on dark is read as that.
        is_strict: Refuse a JPEG, also of one class.
        known: All values and colours that have a meaning. A picture that holds no others is taken as it is stored.
        by_colour: Go by a palette's colours, and not by its indices.
    """
    with reading(path):
        if is_tiff_stack(path):
            stack = tiff.read(path, check)
            return Image(stack.voxels, stack.layout.model_copy(update={"format": "picture"}))
        with picture.opened(path, check) as file:
            is_lossy = _is_lossy(file)
            if is_lossy and (is_strict or len(values) != 1):
                raise UserError(LOSSY)
            plain = _without_inverting_table(file)
            if known and not is_lossy:
                stored = _stored(plain, known, by_colour=by_colour)
                strange = np.setdiff1d(stored, [0, *known])
                if not strange.size:
                    return picture.as_image(path, file, stored)
                if strange.max() >= COLOURS and max(known) >= COLOURS and len(values) > 1:
                    raise UserError(f"it has {name_of_value(int(strange.max()))}, which nothing gives a name")
            return picture.as_image(path, file, _shown(plain, values, is_lossy=is_lossy))


def read_stored(path: Path, known: Collection[int], *, by_colour: bool = False) -> Stored | None:
    """Return a picture's values, indices or colours. A JPEG has none that could be trusted."""
    with reading(path):
        if is_tiff_stack(path):
            return Stored(tiff.read(path, check_size).voxels[0], has_palette=False)
        with picture.opened(path, check_size) as file:
            if _is_lossy(file):
                return None
            plain = _without_inverting_table(file)
            has_palette = plain.mode == "P" and _has_colour(np.asarray(plain.convert("RGB")))
            return Stored(_stored(plain, known, by_colour=by_colour).T[..., None], has_palette)


def _is_lossy(file: PIL.Image.Image) -> bool:
    return file.format in ("JPEG", "MPO") or "jpeg" in str(file.info.get("compression"))


def _has_colour(rgb: Array) -> bool:
    return bool(np.ptp(rgb, axis=-1).any())


def _without_inverting_table(file: PIL.Image.Image) -> PIL.Image.Image:
    """Return the stored values of a mask that ImageJ shows black on white. Pillow gives what is shown."""
    if file.mode == "P" and file.getpalette() == INVERTING_PALETTE:
        return PIL.Image.fromarray(np.asarray(file))
    if file.mode in ("L", "1") and getattr(file, "tag_v2", {}).get(PHOTOMETRIC) == WHITE_IS_ZERO:
        return PIL.Image.fromarray(255 - np.asarray(file.convert("L")))
    return file


def _stored(file: PIL.Image.Image, known: Collection[int], *, by_colour: bool) -> Array:
    if file.mode.startswith(("I", "F")) or (file.mode == "L" and "transparency" not in file.info):
        pixels = np.asarray(file)
        are_greys = by_colour and file.mode == "L" and not np.isin(pixels, [0, *known]).all()
        return colour_values(np.dstack([pixels] * 3)) if are_greys and pixels.max() < 255 else pixels
    rgba = np.asarray(file.convert("RGBA"))
    rgb = rgba[..., :3] * (rgba[..., 3:] > 0)
    if not rgb.any() and rgba[..., 3].min() == 0:  # it is drawn in black
        return rgba[..., 3]
    colours = colour_values(rgb)
    if by_colour and np.isin(colours, [0, *known]).all():
        return colours
    if file.mode == "P":
        indices = np.asarray(file)
        # A program that shrinks a file puts its colours in any order, and black may then have any index.
        is_ordered = not (indices[colours == 0].any() and colours[indices == 0].any())
        are_values = np.array_equal(indices > 0, colours > 0) and np.isin(indices, [0, *known]).all()
        if are_values or (is_ordered and _has_colour(rgb) and not by_colour):
            return indices
    return colours if _has_colour(rgb) else rgb[..., 0]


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
                "its colours do not say which class they mean; name them in a labelmap.txt, or save class values"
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
