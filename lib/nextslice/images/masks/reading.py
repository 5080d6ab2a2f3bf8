"""Reading a person's mask: onto its image's grid by geometry, into the study's classes by name."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.images.formats import nifti
from nextslice.images.formats.files import format_of, read_file
from nextslice.images.grid import Placement, misfit, overlap, place
from nextslice.images.image import Image, Layout, check_size
from nextslice.images.masks import pictures as picture_masks
from nextslice.images.masks.counting import bounds
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.guide import GUIDE
from nextslice.images.masks.legend import BACKGROUND, BACKGROUND_NAMES, NO_CLASS, VOID_NAMES, Legend, name_key
from nextslice.images.masks.values import COLOURS
from nextslice.images.resample import resampled, share_inside
from nextslice.images.slicing import FLIPPED_AXES

ALWAYS_READ_VOXELS = 2**20
WHOLE_WITHIN = 1e-2
RESAMPLED = "it has another spacing than its image, and is resampled"


class MisfitError(UserError):
    """A mask does not lie on its image's grid."""


@dataclass(frozen=True)
class Import:
    """How to read a mask that was made elsewhere, and so is taken more leniently than an upload."""

    data: tuple[Path, ...] = ()
    """The files that its header may name."""
    frame: int | None = None
    """Which frame to take from the mask of a whole cine."""
    by_colour: bool = False
    """Whether a picture with a palette goes by its colours."""
    is_ours: bool = False
    """Whether it is an export, whose classes are what it says, whatever they are called."""
    is_one_class: bool = False
    """Whether every value but 0 means its one class."""
    is_as_stored: bool = False
    """Whether it was drawn on a picture that had not been turned upright."""


@dataclass(frozen=True)
class _Segment:
    name: str
    layer: int
    value: int


def read_mask(
    path: Path,
    image: Layout,
    classes: Legend | Sequence[str],
    names: Sequence[str] | None = None,
    values: Sequence[int] | None = None,
    *,
    how: Import | None = None,
) -> Drawing:
    """Read a mask for `image`, as the class numbers 1..K.

    Args:
        names: What the file's values mean. A `.seg.nrrd` says so itself. With neither, they mean `classes`.
        values: The file's value for each of `names`; by default 1, 2, ...
        how: None for an upload.
    """
    legend = Legend.of(classes)
    if names is None:
        names, values = legend.names, legend.values
    if values is None:
        names = [name for name in names if name_key(name) != BACKGROUND]
    meaning = dict(zip(values or range(1, len(names) + 1), names, strict=True))
    file = _read(path, image, meaning, how, layers=len(legend.names) + len(NO_CLASS))

    segments = _named_segments(file, names if how and how.is_one_class else legend.names)
    has_names = bool(segments)
    if not segments:
        if len(file.voxels) > 1:
            raise UserError(f"it has {len(file.voxels)} channels, and a mask has one")
        if how and how.is_one_class:
            meaning = dict.fromkeys(distinct_values(file.voxels[0]), names[0]) | meaning
        segments = [_Segment(name, 0, value) for value, name in meaning.items()]
    numbers = legend.numbers(list(dict.fromkeys(segment.name for segment in segments)))
    if how and not how.is_ours and len(file.voxels) == 1:
        numbers = {name: number or legend.void_number(name) for name, number in numbers.items()}
    mask = _merge_layers(file.voxels, {segment: numbers[segment.name] for segment in segments}, legend, reuses=not how)
    layout = file.layout
    if any(segment.name == GUIDE for segment in segments) and not place(layout.grid, image.itk_grid or image.grid):
        mask, layout = _without_margin(mask, layout)
    elif how or has_names:
        mask, layout = _within(mask, layout, image)

    notes: tuple[str, ...] = ()
    if not mask.size:
        mask = np.zeros(image.grid.shape, np.uint8)
    elif how and _has_other_spacing(layout, image, is_cropped=has_names):
        mask = resampled(mask, layout.grid, image.grid)
        notes = (RESAMPLED,)
    else:
        mask = _placement(layout, image, cropped=has_names, is_as_stored=bool(how and how.is_as_stored)).apply(mask)
    drawing = Drawing(mask, legend.named(numbers.values()), has_names, legend.unknown(numbers), notes=notes)
    return drawing.with_void_apart(legend) if how else drawing


def values_in(path: Path, data: Container[Path]) -> set[int]:
    """Return the values other than 0 that a mask holds, unless it names them."""
    if format_of(path.name) == "picture":
        file = picture_masks.read(path, check_size, (), is_strict=True)
    else:
        file = read_file(path, data=data)
    return set() if _named_segments(file, ()) else distinct_values(file.voxels)


def distinct_values(voxels: Array) -> set[int]:
    """Return the values other than 0, as whole numbers."""
    found = {value for plane in voxels.T if plane.any() for value in np.unique(plane[plane != 0]).tolist()}
    return {round(value) for value in found if np.isfinite(value)} - {0}


def _read(path: Path, image: Layout, meaning: Mapping[int, str], how: Import | None, *, layers: int) -> Image:
    check = check_size if how else partial(_check_size, image, layers=layers)
    if format_of(path.name) == "picture":
        if not how:
            return picture_masks.read(path, check, meaning, is_strict=True)
        no_structures = BACKGROUND_NAMES + VOID_NAMES
        by_name = {name: value for value, name in meaning.items() if name_key(name) not in no_structures}
        values = list(by_name.values())
        return picture_masks.read(path, check, values, is_strict=False, known=meaning, by_colour=how.by_colour)
    file = read_file(path, check, data=how.data if how else ())
    if how and how.frame is not None:
        if len(file.voxels) <= max(1, how.frame):
            raise UserError("its image is a cine, and it does not say which frame it is for; name it as that frame is")
        return Image(file.voxels[how.frame : how.frame + 1], file.layout)
    return file


def _check_size(image: Layout, shape: tuple[int, ...], voxel_bytes: int, *, layers: int) -> None:
    """A small upload must not unpack into far more than any mask of its image could be."""
    check_size(shape, voxel_bytes)
    if math.prod(shape) > max(ALWAYS_READ_VOXELS, 2 * layers * math.prod(image.grid.shape)):
        sizes = [" × ".join(map(str, each)) for each in (shape, image.grid.shape)]
        raise UserError(f"its shape is {sizes[0]}, the image's {sizes[1]}")


def _named_segments(file: Image, classes: Sequence[str]) -> list[_Segment]:
    tags = file.metadata
    numbers = sorted(int(found[1]) for key in tags if (found := re.fullmatch(r"Segment(\d+)_Name", key)))
    try:
        segments = [
            _Segment(
                tags[f"Segment{number}_Name"],
                # Before Slicer 4.11 each segment had a layer of its own, and these two tags did not exist.
                int(tags.get(f"Segment{number}_Layer", number if len(file.voxels) > 1 else 0)),
                int(tags.get(f"Segment{number}_LabelValue", 1 if len(file.voxels) > 1 else number + 1)),
            )
            for number in numbers
        ]
    except ValueError as error:
        raise UserError(f"its list of segments is damaged ({error})") from error
    if any(not 0 <= segment.layer < len(file.voxels) for segment in segments):
        raise UserError("its list of segments names a layer that it does not have")
    if len(segments) == len(classes) == 1 and re.fullmatch(r"Segment_\d+", segments[0].name):
        return [_Segment(classes[0], segments[0].layer, segments[0].value)]
    return segments


def _has_other_spacing(mask: Layout, image: Layout, *, is_cropped: bool) -> bool:
    """Whether a mask shows what its image does, or a part that it was cropped to, on a finer or coarser grid."""
    if not (mask.is_placed and image.is_placed) or sorted(mask.grid.shape) == sorted(image.grid.shape):
        return False
    if np.allclose(np.sort(mask.grid.spacing_mm), np.sort(image.grid.spacing_mm), rtol=0.01):
        return False
    return share_inside(mask.grid, image.grid) == 1 and (is_cropped or share_inside(image.grid, mask.grid) == 1)


def _placement(mask: Layout, image: Layout, *, cropped: bool, is_as_stored: bool) -> Placement:
    shape, turn = image.grid.shape, image.exif_orientation
    is_sideways = turn > 4 and mask.grid.shape != shape
    if turn > 1 and (is_as_stored or is_sideways):
        order = (1, 0, 2) if turn > 4 else (0, 1, 2)
        if tuple(mask.grid.shape[axis] for axis in order) == shape:
            return Placement(tuple(order[axis] for axis in FLIPPED_AXES[turn]), order, (slice(None),) * 3, shape)
    readings = [(mask.grid, image.grid), (mask.itk_grid or mask.grid, image.itk_grid or image.grid)]
    # A script that copies an image's affine to its mask seldom copies the unit too.
    readings.append((nifti.in_header_units(mask), nifti.in_header_units(image)))
    for source, target in [] if mask.format == "picture" else [*readings, (mask.grid, image.grid.unsheared())]:
        if placement := place(source, target, cropped=cropped):
            return placement
    if not (mask.is_placed and image.is_placed) and mask.grid.shape == shape:
        return Placement((), (0, 1, 2), (slice(None),) * 3, shape)
    if mask.format == "picture":
        sizes = [" × ".join(map(str, layout.grid.shape)) for layout in (mask, image)]
        raise MisfitError(f"its shape is {sizes[0]}, the image's {sizes[1]}")
    raise MisfitError(misfit(mask.grid, image.grid))


def _within(mask: Mask, layout: Layout, image: Layout) -> tuple[Mask, Layout]:
    """Cut off a blank margin that reaches beyond the image."""
    box = overlap(layout.grid, image.grid)
    # A mask of the image's own size that sticks out has no margin: it is displaced.
    if not (layout.is_placed and image.is_placed) or sorted(mask.shape) == sorted(image.grid.shape):
        return mask, layout
    if mask[box].size in (0, mask.size) or np.count_nonzero(mask[box]) < np.count_nonzero(mask):
        return mask, layout
    grid = layout.grid.part([part.start for part in box], mask[box].shape)
    return (mask[box], Layout(format="nrrd", grid=grid)) if place(grid, image.grid, cropped=True) else (mask, layout)


def _without_margin(mask: Mask, layout: Layout) -> tuple[Mask, Layout]:
    """Cut to what is drawn, which leaves out the margin that the guide was in."""
    box = bounds(mask)
    if box is None:
        return mask[:0], layout
    return mask[box], Layout(format="nrrd", grid=layout.grid.part([part.start for part in box], mask[box].shape))


def _merge_layers(layers: Array, values: dict[_Segment, int], legend: Legend, *, reuses: bool) -> Mask:
    """With `reuses`, a single layer of bytes is written over, which saves a copy of a whole CT's mask."""
    fits = len(layers) == 1 and layers.dtype == np.uint8 and layers[0].flags.f_contiguous and layers.flags.writeable
    merged = layers[0] if reuses and fits else np.zeros(layers.shape[1:], np.uint8, order="F")
    for number, layer in enumerate(layers):
        meaning = {segment.value: value for segment, value in values.items() if segment.layer == number}
        for z in np.flatnonzero(layer.any(axis=(0, 1))):  # by slice, to need little memory for a CT
            plane = _translate(layer[:, :, z], meaning, legend.names)
            if number:
                legend.add_segments(merged[:, :, z], plane)
            else:
                merged[:, :, z] = plane
    return merged


def _translate(plane: Array, meaning: dict[int, int], classes: Sequence[str]) -> Mask:
    drawn = plane != 0
    found, position = np.unique(plane[drawn], return_inverse=True)
    meaning = {0: 0} | meaning
    table = []
    for value in found.tolist():
        if not np.isfinite(value) or abs(value - round(value)) > WHOLE_WITHIN:
            raise UserError(f"it holds the value {value:g}, and a mask holds whole numbers")
        if round(value) not in meaning:
            named = {key: to for key, to in meaning.items() if to <= len(classes) and key < COLOURS}
            known = ", ".join(f"{key} ({[BACKGROUND, *classes][to]})" for key, to in named.items())
            raise UserError(f"it holds the value {round(value)}, which is no known class; the values are {known}")
        table.append(meaning[round(value)])
    translated = np.zeros(plane.shape, np.uint8)
    translated[drawn] = np.array(table, np.uint8)[position]
    return translated
