"""Reading a person's mask: onto its image's grid by geometry, into the study's classes by name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.images import picture
from nextslice.images.formats import format_of, read_file, reading
from nextslice.images.grid import Placement, misfit, place
from nextslice.images.guide import GUIDE
from nextslice.images.image import Image, Layout, check_size
from nextslice.images.legend import BACKGROUND, NO_CLASS, Legend, name_key

ALWAYS_READ_VOXELS = 2**20
WHOLE_WITHIN = 1e-2


@dataclass(frozen=True)
class Drawing:
    mask: Mask
    classes: tuple[str, ...]
    """The classes that it answers for. It says nothing about the others."""
    has_names: bool = False
    """Whether the file itself names its classes."""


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
) -> Drawing:
    """Read a mask for `image`, as the class numbers 1..K.

    Args:
        names: What the file's values mean. A `.seg.nrrd` says so itself. With neither, they mean `classes`.
        values: The file's value for each of `names`; by default 1, 2, ...
    """
    legend = Legend.of(classes)
    if names is None:
        names, values = legend.names, legend.values
    names = [name for name in names if name_key(name) != BACKGROUND]
    meaning = dict(zip(values or range(1, len(names) + 1), names, strict=True))
    check = partial(_check_size, image, layers=len(legend.names) + len(NO_CLASS))
    if format_of(path.name) == "picture":
        with reading(path):
            file = picture.read_mask(path, check, classes=max(meaning) if len(names) > 1 else len(names))
        meaning |= {1: names[0]} if len(names) == 1 else {}  # light on dark is read as 1
    else:
        file = read_file(path, check)
    segments = _named_segments(file, legend.names)
    has_names = is_cropped = bool(segments)
    if not segments:
        if len(file.voxels) > 1:
            raise UserError(f"it has {len(file.voxels)} channels, and a mask has one")
        segments = [_Segment(name, 0, value) for value, name in meaning.items()]
    if all(name_key(segment.name) in NO_CLASS for segment in segments):
        raise UserError(f"it names no class; this study's are {', '.join(legend.names)}")
    numbers = {segment: legend.number(segment.name) for segment in segments}
    mask = _merge_layers(file.voxels, numbers, legend)
    layout = file.layout
    if any(segment.name == GUIDE for segment in segments) and not place(layout.grid, image.itk_grid or image.grid):
        mask, layout, is_cropped = *_without_margin(mask, layout), True
    placement = _placement(layout, image, cropped=is_cropped) if mask.size else None
    answered = tuple(name for value, name in enumerate(legend.names, 1) if value in numbers.values())
    return Drawing(placement.apply(mask) if placement else np.zeros(image.grid.shape, np.uint8), answered, has_names)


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


def _placement(mask: Layout, image: Layout, *, cropped: bool) -> Placement:
    readings = [(mask.grid, image.grid), (mask.itk_grid or mask.grid, image.itk_grid or image.grid)]
    if mask.format == "picture":
        readings = []
    for source, target in readings:
        if placement := place(source, target, cropped=cropped):
            return placement
    if "picture" in (mask.format, image.format) and mask.grid.shape == image.grid.shape:
        # A picture has no place in space, so its pixels match by position.
        return Placement((), (0, 1, 2), (slice(None),) * 3, image.grid.shape)
    if mask.format == "picture":
        sizes = [" × ".join(map(str, layout.grid.shape)) for layout in (mask, image)]
        raise UserError(f"its shape is {sizes[0]}, the image's {sizes[1]}")
    raise UserError(misfit(mask.grid, image.grid))


def _without_margin(mask: Mask, layout: Layout) -> tuple[Mask, Layout]:
    """Cut to what is drawn, which leaves out the margin that the guide was in."""
    [box] = ndimage.find_objects(np.minimum(mask, 1), 1)
    if box is None:
        return mask[:0], layout
    return mask[box], Layout(format="nrrd", grid=layout.grid.part([part.start for part in box], mask[box].shape))


def _merge_layers(layers: Array, values: dict[_Segment, int], legend: Legend) -> Mask:
    merged = np.zeros(layers.shape[1:], np.uint8, order="F")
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
            known = ", ".join(f"{key} ({[BACKGROUND, *classes][to]})" for key, to in meaning.items())
            raise UserError(f"it holds the value {round(value)}, which is no known class; the values are {known}")
        table.append(meaning[round(value)])
    translated = np.zeros(plane.shape, np.uint8)
    translated[drawn] = np.array(table, np.uint8)[position]
    return translated
